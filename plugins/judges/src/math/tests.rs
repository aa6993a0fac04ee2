use super::*;

/// A gold answer, two other spellings of it, and two near misses.
#[rustfmt::skip]
const CASES: &[[&str; 5]] = &[
    [r"\frac{14}{3}", r"\dfrac{14}{3}", "14/3", r"\frac{3}{14}", "4.67"],
    [r"\frac43", r"1\frac{1}{3}", r"\frac{8}{6}", "43", "1.333"],
    [r"\frac{1}{4}", "0.25", ".250", "0.26", r"-\frac14"],
    [r"-\frac{3}{8}", r"\frac{-3}{8}", "-0.375", r"\frac38", r"-\frac{8}{3}"],
    [r"1\frac{4}{5}", "1.8", "1 4/5", r"\frac45", r"\frac{14}{5}"],
    [r"137 \frac{1}{2}", "137.5", r"\frac{275}2", "68.5", "137"],
    ["42", "42.0", r"\text{42}", "420", "-42"],
    ["0", "0.0", "-0", "0.001", "1"],
    ["1024", "2^{10}", "1,024", "2^{9}", "1025"],
    ["720", "6!", r"7.2 \times 10^2", "5!", "72"],
    [r"10,\!080", "10080", "10{,}080", "10,80", "1080"],
    [r"11,\! 111,\! 111,\! 100", "11111111100", "11,111,111,100", "11111111101", "1111111100"],
    ["58,500", "58500", r"58\,500", "58.5", "500,58"],
    [r"\$18.90", "18.9", "18.90 dollars", "18.09", "189"],
    [".0000672", "0.0000672", r"6.72 \cdot 10^{-5}", ".000672", "0"],
    [r"90^\circ", "90", "90°", r"9^\circ", r"90\pi"],
    [r"\frac{270}7\text{ degrees}", r"\frac{270}{7}", r"38\frac47", "38.57", "270"],
    [r"864 \mbox{ inches}^2", "864", r"864\text{ square inches}", "864^2", "846"],
    [r"5.4 \text{ cents}", "5.4", r"\frac{27}{5}", "54", "5.04"],
    [r"3\sqrt{13}", r"\sqrt{117}", "3*sqrt(13)", r"13\sqrt3", "10.82"],
    [r"11\sqrt2", r"11 \sqrt{2}", "11√2", r"\sqrt{22}", "22"],
    [r"\frac{\sqrt{3}}{3}", r"\frac{1}{\sqrt3}", r"3^{-1/2}", r"\frac{\sqrt3}{2}", r"\sqrt{\frac{3}{3}}"],
    [r"1+2\sqrt{3}", r"2\sqrt3+1", r"1+\sqrt{12}", r"1-2\sqrt3", r"3\sqrt3"],
    ["-2", r"\sqrt[3]{-8}", "−2", r"\sqrt{4}", "-2i"],
    [r"\pi", "π", "pi", "3.14", r"2\pi"],
    [r"-\frac{\pi}{6}", r"-\pi/6", r"-\frac16\pi", r"\frac{\pi}{6}", r"-\frac{6}{\pi}"],
    [r"18+2\pi", r"2\pi + 18", r"2(9+\pi)", r"20\pi", r"18-2\pi"],
    ["6 - 5i", "-5i+6", r"6-5\sqrt{-1}", "6+5i", "5-6i"],
    ["p - q", "-q+p", "-(q-p)", "q-p", "p+q"],
    ["2k+2", "2(k+1)", "2 + 2k", "2k+1", "2n+2"],
    ["(a+5)(b+2)", "(b+2)(a+5)", r"(5+a)\cdot(2+b)", "(a+2)(b+5)", "ab+10"],
    ["x^3+3x-6", "-6+3x+x^{3}", "x(x^2+3)-6", "x^3+3x+6", "x^2+3x-6"],
    [r"\frac{11+9a}{20}", r"\frac{9a+11}{20}", "0.45a+0.55", r"11+\frac{9a}{20}", r"\frac{9+11a}{20}"],
    ["3R^2", "3R^{2}", r"R^2 \cdot 3", "3r^2", "(3R)^2"],
    [r"\cot x", r"\cot(x)", r"\frac{\cos x}{\sin x}", r"\tan x", r"\cos x"],
    ["x=5", "5", "5 = x", "x=-5", "2x=5"],
    ["y = 2x + 3", "y=3+2x", "2x - y + 3 = 0", "y=2x-3", "x=2y+3"],
    ["5x - 7y + 11z + 4 = 0", "5x-7y+11z=-4", "-5x+7y-11z-4=0", "5x-7y+11z=4", "0"],
    ["1,-2", "-2, 1", r"1 \text{ and } -2", "1", "-1,2"],
    ["3, 5, 7", "7,5,3", r"\{3,5,7\}", "3,5", "3,5,7,9"],
    [r"1 \pm \sqrt{19}", r"1+\sqrt{19}, 1-\sqrt{19}", "1±√19", r"1+\sqrt{19}", r"-1\pm\sqrt{19}"],
    [r"\{1\pm\sqrt{5},-2\}", r"-2, 1\pm\sqrt5", r"1-\sqrt5,1+\sqrt5,-2", r"1\pm\sqrt5", r"2,1\pm\sqrt5"],
    [r"\left( 3, \frac{\pi}{2} \right)", r"(3,\pi/2)", r"(3, 0.5\pi)", r"(\pi/2,3)", r"3,\pi/2"],
    ["(3,4]", r"\left(3, 4\right]", r"x \in (3,4]", "(3,4)", "[3,4]"],
    [r"(-\infty, 0]", "(-∞,0]", r"\left(-\infty,0\right]", r"(\infty,0]", r"(-\infty,0)"],
    [r"(0,9) \cup (9,36)", r"(9,36)\cup(0,9)", "(0,9)∪(9,36)", "(0,36)", r"(0,9]\cup(9,36)"],
    [r"\begin{pmatrix} 1/5 \\ -18/5 \end{pmatrix}", r"\begin{bmatrix}0.2\\-3.6\end{bmatrix}", "(0.2,-3.6)", "(-3.6,0.2)", "(0.2,3.6)"],
    [r"\begin{pmatrix} -1 & 0 \\ 0 & -1 \end{pmatrix}", r"\begin{bmatrix}-1&0\\0&-1\end{bmatrix}", r"\begin{pmatrix}-1&0\\0&-1\\\end{pmatrix}", r"\begin{pmatrix}0&-1\\-1&0\end{pmatrix}", "(-1,0,0,-1)"],
    ["2^{100}", "2^{ 100 }", "$2^{100}$", "2^{100}+1", "2^{101}"],
    ["10^{-20}", r"\frac{1}{10^{20}}", "0.1^{20}", "0", "10^{-21}"],
    ["11/2", "5½", r"{11 \over 2}", "1 1/2", "1/2"],
    [r"5\text{ cm}", r"5\,\mathrm{cm}", r"f(x)=\binom{5}{1}", r"5\text{ km}", r"5\text{ million}"],
    [r"\pm 3", r"x = 3 \text{ or } x = -3", r"-3, \log_2 8", "3,3,-3", "x=3,y=-3"],
    ["x", r"\frac{x^2}{x}", r"\sqrt[3]{x³}", r"\sqrt{x^2}", "X"],
    ["1,1,2", "2,1,1", "1,2,1", "1,2,2", "1,2"],
    ["52_8", "52_{8}", "52", "52_9", "42"],
    [r"\text{Evelyn}", "Evelyn", r"\textbf{evelyn}", "Carla", "Evenly"],
    [r"\text{east}", "East", "east.", "west", "seat"],
    [r"\text{(C)}", "C", "(C)", "(B)", "CC"],
    ["4000", "4e3", "4.0E+03", "4e2", "4e"],
    ["0.025", "2.5e-2", "25×10⁻³", "2.5e2", "2.5e-3"],
    ["2e-1", "-1+2e", "2e - 1", "2e+1", "e"],
    [r"\frac13", r"0.\overline{3}", "0.333...", "0.333", r"0.\overline{30}"],
    [r"\frac{7}{6}", r"1.1\bar6", "1.1666…", r"1.\overline{16}", "1.16..."],
    [r"\frac{1}{7}", r"0.\dot{1}4285\dot{7}", "0.(142857)", "0.142857", "0.1428..."],
    [r"40\%", "0.4", "40 percent", r"0.4\%", "4"],
    ["2500000", "2.5 million", "x = 2,500,000", "2.5", "2.5 billion"],
    ["12", r"12 \text{ red apples}", "3 + 9 = 12", "12 xyz", "12 squared"],
    ["12", "AB = 24/2 = 12", r"\boxed{12}", "3 + 8 = 12", r"12 \text{ or more}"],
    [r"3\text{ cm}", "3 centimeters", "3cm", r"3\text{ m}", "3 inches"],
    [r"\sqrt2", r"\sqrt{2} \approx 1.414", "2**0.5", r"x \approx 1.414", "1.414"],
    ["2-3i", "2.0 + -3.0i", "2 - +3i", "2 - -3i", "-2 + -3i"],
    ["e^{2x}", "exp(2x)", r"\mathrm{e}^{2 x}", "exp(2)x", "2e^x"],
    [r"1-\cos^2 x", r"\sin^{2}(x)", "sin(x)^2", r"\sin(x^2)", r"\sin x"],
    [r"\sin 2x", r"\sin(2x)", r"2\sin x\cos x", r"x\sin 2", r"2\sin x"],
    [r"\arctan x", r"\tan^{-1}(x)", "arctan(x)", r"\cot x", r"\tanh x"],
    ["a_1+2a_2", "2a_{2}+a_{1}", "a₁+2a₂", "a_2+2a_1", "3a"],
    ["2^{-2000}", "2^{ -2000}", "$2^{-2000}$", "2^{-3000}", "0"],
    ["x+2y-3=0", "-2x-4y+6=0", r"y=\frac{3-x}{2}", "x+2y+3=0", "0=0"],
    ["x^2+y^2=4", r"\frac{x^2}{4}+\frac{y^2}{4}=1", "4-y^2=x^2", "x^2+y^2=2", "1=2"],
    ["x=5", "x-5=0", "x = 10/2 = 5", "2x=10", "y=5"],
    ["D=(0,1)", "D = (0, 1.0)", "(0,1)", "D=(0,1.5)", "D=(1,0)"],
    [r"x \ge 2", "2 <= x", "x≥4/2", "x > 2", r"x \le 2"],
    [r"x \geq 2", r"[2,\infty)", r"\{x \in \mathbb{R} \mid x\ge2\}", r"(2,\infty)", r"y \ge 2"],
    ["(-1,3]", r"-1 < x \leq 3", r"x > -1 \text{ and } x \le 3", "-1 < x < 3", r"x > -1 \text{ or } x \le 3"],
    ["-1<x<3", "3 > x > -1", "x∈(-1,3)", "x<3", "-1>x>3"],
    [r"(-\infty,0)\cup[4,\infty)", r"x<0 \text{ or } x\ge4", "x ≥ 4, x < 0", r"x<0 \text{ and } x\ge4", "x<0"],
    [r"x \ne 1", r"(-\infty,1)\cup(1,\infty)", r"\mathbb{R}\setminus\{1\}", "x=1", "x>1"],
    ["|x-5|", "|5-x|", r"\left|x - 5\right|", "5-x", "x-5"],
    ["|xy|+1", "1+|x||y|", r"1+\lvert yx\rvert", "xy+1", "|xy+1|"],
    [r"6.02\times10^{23}", "6.02e23", r"602\cdot10^{21}", "6.03e23", "6.02e23+1"],
    ["x=1,y=2", "y = 2 and x = 1", "(1,2)", "x=2,y=1", "(2,1)"],
    ["y=3x", "f(x) = 3x", "3x", "f(x)=x", "x=3y"],
    [r"\frac12", r"\sin 30^\circ", "cos(60°)", r"\sin 30", r"\tan 30^\circ"],
    [r"\emptyset", "∅", r"\text{no solution}", "0", r"\{0\}"],
    ["y<2x+1", "4x-2y>-2", "2x+1>y", "4x-2y<-2", "y=2x+1"],
];

#[test]
fn other_spellings_are_equal_and_near_misses_are_not() {
    let mut wrong = Vec::new();
    for &[gold, answers @ ..] in CASES {
        let judged = answers.into_iter().zip([true, true, false, false]);
        wrong.extend(
            judged
                .filter(|&(answer, equal)| are_equal(answer, gold) != equal)
                .map(|case| (gold, case)),
        );
    }
    assert_eq!(wrong, []);
}

#[test]
fn the_answer_is_the_last_box_or_else_what_is_called_so() {
    for text in [
        r"Not \boxed{3}, but $\boxed{\frac{1}{2}}$.",
        r"The answer is $\frac12$. I hope that 3 people agree.",
        "**Final answer:** 0.5",
        r"So $x = 3$ gives \(1/2\).",
        "**Answer**: 1/2",
        "Thus x = 0.5.",
        "1/2",
        r"\boxed{\frac12} or \boxed{0.5}",
        r"\boxed{0.5}, in \boxed{} as asked.",
        r"<answer>So \boxed{1/2}</answer>",
        "#### 0.5",
        "Final Answer: **0.5**\nThe answer is consistent with $x = 3$.",
        "The answer is $1/2$, because $x = 3$.",
        "The answer is:\n\\[\n\\frac12\n\\]",
        "The answer is 0.4999...",
        "We halve 1. So the chance is 1/2.",
        "\\boxed{0.5}\n\nProblem: And twice that?\n\\boxed{1}",
    ] {
        assert!(is_right(text, "0.5"), "{text}");
    }
    for text in [
        r"\boxed{0.5} and \boxed{2",
        r"\boxed{2} or \boxed{0.5}",
        "It is not 0.5.",
        "It is 0.5 or 2.",
    ] {
        assert!(!is_right(text, "0.5"), "{text}");
    }
    assert!(is_right(r"$x = \boxed{1}$ and $x = \boxed{-2}$", "-2, 1"));
}

#[test]
fn nonsense_is_wrong_and_takes_no_time() {
    for text in [
        "(".repeat(400),
        "{(".repeat(200) + "1",
        r"\frac".repeat(150),
        "9^".repeat(300),
        "|x".repeat(300),
        r"\sin x".repeat(150),
        "sin".repeat(300),
        "1/0".into(),
        String::new(),
    ] {
        assert!(!are_equal(&text, "2/0") && !are_equal(&text, "1"), "{text}");
    }
}
