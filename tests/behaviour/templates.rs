//! Conditions compare as their authors mean, and a template stays within its limits.

use inoculate::engine::config::{Expression, Node, Source, Template, Vars};
use serde_json::json;

fn vars() -> Vars {
    let row = json!({"n": "10", "price": " 2.50", "flag": "TRUE", "zip": "0123", "city": "Rome", "sum": "1,000", "in": 3});
    Vars::default()
        .with("task", row)
        .with("ten", 10)
        .with("calls", json!([{"n": "10"}, {"n": 10}, {"n": "9"}]))
}

fn value(expression: &str) -> Result<serde_json::Value, String> {
    let node = Node::parse(&Source::inline("test", Node::quote(expression))).unwrap();
    node.to::<Expression>()
        .and_then(|compiled| compiled.value(&vars()))
        .map_err(|problem| problem.to_string())
}

fn render(template: &str) -> Result<String, String> {
    let compiled = Template::new(template, &Source::inline("test", "").place(0));
    let rendered = compiled.and_then(|compiled| compiled.render(&vars()));
    rendered.map(|text| text.to_string()).map_err(|problem| problem.to_string())
}

#[test]
fn a_text_that_is_a_number_compares_as_one() {
    for condition in [
        "task.n == 10",
        "10.0==task.n",
        "task.n == ten",
        "not task.n != 10",
        "9 < task.n < 11",
        "task.n <= 100",
        "task.price == 2.5",
        "task.flag == true",
        "task.n in [9, 10]",
        "ten in ['10']",
        "task.n not in (1, 2)",
        "task.n is eq(10)",
        "task.n is not in([1]) and task.in == 3",
        "ten == '10'",
        "task.n == 5 + 5 | abs",
        "calls | selectattr('n', 'eq', 10) | list | length == 2",
        "[task.n == 10][0] == (1 if ten > 9 else 0 > 1)",
        "{'a': task.n > 9}.a",
        "task.zip != '123'",
        "task.city != 10",
        "'om' in task.city",
        "task.n in task.n ~ '0'",
        "[1, 2] == [1, 2]",
        "'n' in task and task.city not in task",
    ] {
        assert_eq!(value(condition), Ok(json!(true)), "{condition}");
        assert_eq!(value(&format!("not ({condition})")), Ok(json!(false)), "{condition}");
    }
    let template = "a == b {%- for call in calls if call.n == 10 %} {{ call.n < 11 and 'é' }}{% endfor %}\
        {% raw %} {{ 1 < 2 }}{% endraw %}{% set big = task.n >= 10 -%} {% if big == true %}!{% endif %}";
    assert_eq!(render(template).unwrap(), "a == b é é {{ 1 < 2 }}!");
}

#[test]
fn a_comparison_that_could_mislead_is_an_error() {
    for (condition, cause) in [
        ("task.sum == 1000", r#""1,000" is compared with a number"#),
        ("task.city > 3", r#""Rome" is compared with a number"#),
        ("task.absent == 1", "undefined"),
        ("tusk == ten", "did you mean `task`"),
        ("ten in none", "`in` needs"),
        ("ten == == 1", "syntax error"),
    ] {
        let error = value(condition).unwrap_err();
        assert!(error.contains(cause) && !error.contains("_compare"), "{condition}: {error}");
    }
}

#[test]
fn a_template_that_would_fill_the_memory_is_refused() {
    let doubled = |step: &str| {
        format!("{{% set a = [long] %}}{}", format!("{{% set a = {step} %}}").repeat(40))
    };
    for template in [
        "{{ [long] * 50000 ~ '' }}".into(),
        "{{ 'a' | replace('a', 50000 * [long]) }}".into(),
        "{{ [1] | batch(50000, long) | string }}".into(),
        "{{ range(9999) | map(attribute='x', default=long) | join }}".into(),
        format!("{{{{ ({}) | pprint }}}}", "long, ".repeat(999)),
        doubled("a + a"),
        doubled("a, a"),
        doubled("dict(x=a, y=a)"),
        doubled("{'x': a, 'y': a}"),
        "{{ long | find_all('.*[^A-Z]|[A-Z]') | length }}".into(),
        "{{ [1] | tojson(indent=999999999) }}".into(),
    ] {
        let error = render(&format!("{{% set long = 'A' * 500000 %}}{template}")).unwrap_err();
        assert!(error.contains("over its limit") || error.contains("over the limit"), "{error}");
    }
}

#[test]
fn the_checks_change_no_result() {
    for (template, expected) in [
        ("{{ 1 + 2 * -3 - 4 ~ '' | length if false else 2 ** 3 * 2 // 4 % 3 }}", "1"),
        ("{{ 'a' ~ 2 * 3 ~ 'b' + 'c' }} {{ -ten * 2 + 1 }} {{ (ten + 1) * 2 }}", "a6bc -19 22"),
        (
            "{{ [1, 2][1] }}{{ {'a': [3]}.a[0] }}{{ (4, 5)[0] }}{{ dict(b=6).b }}{{ 'xyz'[1:ten + 1] }}",
            "2346yz",
        ),
        ("{% for (a, b) in [(1, 2)] + [(3, 4)] if a * b > 2 %}{{ a * b }}{% endfor %}", "12"),
        (
            "{% set a, b = 1, 2 -%} {% set (c, d) = [3, 4]%}{% set e %}5{% endset %}{{ a + b + c + d ~ e | int | abs if 0 else e }}",
            "5",
        ),
        (
            "{% with a = [1], b = 2 * 2 %}{{ a[0] + b }}{% endwith %}{% if [ten] is not none %}!{% endif %}",
            "5!",
        ),
        (
            "{% macro m(a, b=[1]) %}{{ caller(a + b[0]) }}{% endmacro %}{% call(x) m(2) %}{{ x }}{% endcall %}",
            "3",
        ),
        (
            "{{ calls | map(attribute='n') | join(',') }} {{ range(*[1, 3]) | chain([7]) | sum }}",
            "10,10,9 10",
        ),
        ("{{ 1 is in [1] }} {{ {'a': 1} | tojson(indent=1) | length }}", "True 11"),
    ] {
        assert_eq!(
            render(template).map(|text| text.replace("true", "True")),
            Ok(expected.into()),
            "{template}"
        );
    }
}
