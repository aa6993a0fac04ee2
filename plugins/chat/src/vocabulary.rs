//! The tokenizer, split in two: control tokens are found here, and it sees only the text between.
//!
//! Tokenizers never merge across an added token, so the ids are those of encoding the whole. Each
//! stretch of text can also be cached on its own, so a system turn that thousands of prompts
//! share is tokenized once.

use std::{
    collections::HashMap,
    path::Path,
    sync::{PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};
use tokenizers::{
    AddedToken, Model, OffsetReferential, OffsetType, PreTokenizer, PreTokenizerWrapper, Tokenizer,
    pre_tokenizers::metaspace::PrependScheme,
};

use crate::{
    ChatError,
    escaper::{self, BREAK, ControlTokenEscaper},
    files::Settings,
};

/// The cache of tokenized text is emptied when it holds more than this many bytes of text.
const CACHE_BYTES: usize = 4 << 20;

/// Gemma has added tokens for these HTML tags, and met them in web pages. `s` is left out, since
/// `</s>` ends a sequence in many vocabularies.
const HTML_ELEMENTS: &str = "a b blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html \
    i iframe img li span strong sub sup table tbody td tfoot th thead tr u ul";

/// A tokenizer that emits a control token only where the text spells one that was not escaped.
pub(crate) struct Vocabulary {
    /// Set up to treat control tokens as ordinary text.
    tokenizer: Tokenizer,
    /// The pre-tokenizer for text that does not open the prompt.
    later_pre_tokenizer: Option<PreTokenizerWrapper>,
    /// Sorted by id.
    controls: Vec<(u32, AddedToken)>,
    finder: AhoCorasick,
    escaper: ControlTokenEscaper,
    cache: RwLock<Cache>,
}

#[derive(Default)]
struct Cache {
    ids: HashMap<String, Vec<u32>>,
    bytes: usize,
}

impl Vocabulary {
    pub fn load(path: &Path, settings: &Settings) -> Result<Self, ChatError> {
        (Tokenizer::from_file(path).and_then(|tokenizer| Self::new(tokenizer, settings)))
            .map_err(|error| ChatError::file(path, error))
    }

    fn new(mut tokenizer: Tokenizer, settings: &Settings) -> tokenizers::Result<Self> {
        tokenizer.add_tokens(settings.added_tokens.iter().cloned())?;
        let mut controls: Vec<_> = tokenizer.get_added_tokens_decoder().into_iter().collect();
        controls.retain(|(_, token)| is_control(token, &settings.template.default));
        controls.sort_unstable_by_key(|(id, _)| *id);

        // The tokenizer can treat only special tokens as text, so mark all control tokens special.
        let marked = controls.iter().map(|(_, token)| token.clone().special(true));
        tokenizer.add_special_tokens(marked)?;
        tokenizer.set_encode_special_tokens(true);

        let mut later_pre_tokenizer = tokenizer.get_pre_tokenizer().cloned();
        later_pre_tokenizer.iter_mut().for_each(drop_opening_space);
        let spellings = || controls.iter().map(|(_, token)| token.content.as_str());
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings())?;
        let escaper = ControlTokenEscaper::new(spellings());
        Ok(Self {
            tokenizer,
            later_pre_tokenizer,
            controls,
            finder,
            escaper,
            cache: RwLock::default(),
        })
    }

    pub fn escaper(&self) -> &ControlTokenEscaper {
        &self.escaper
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }

    /// The id of `token`, if it is a control token of this model.
    pub fn control_id(&self, token: &str) -> Option<u32> {
        self.id(token).filter(|id| self.is_control_id(*id))
    }

    /// The control token that `text` starts with.
    pub fn leading_control(&self, text: &str) -> Option<u32> {
        let found = self.finder.find(text).filter(|found| found.start() == 0)?;
        Some(self.controls[found.pattern()].0)
    }

    /// Encodes escaped text that opens a sequence.
    pub fn encode_prompt(&self, text: &str) -> Result<Vec<u32>, ChatError> {
        self.encode(text, true).map_err(|error| ChatError::Tokenizer(error.to_string()))
    }

    /// Encodes escaped text that follows a prompt.
    pub fn encode_continuation(&self, text: &str) -> Result<Vec<u32>, ChatError> {
        self.encode(text, false).map_err(|error| ChatError::Tokenizer(error.to_string()))
    }

    /// The text of `ids`, with control tokens spelled out.
    pub fn decode(&self, ids: &[u32]) -> String {
        self.tokenizer.decode(ids, false).unwrap_or_else(|_| char::REPLACEMENT_CHARACTER.into())
    }

    fn encode(&self, text: &str, opens: bool) -> tokenizers::Result<Vec<u32>> {
        let mut ids = Vec::new();
        let mut start = 0;
        let mut trim_start = false;
        let whole = self.finder.find_iter(text).filter(|at| !text[at.end()..].starts_with(BREAK));
        for found in whole.map(Some).chain([None]) {
            let control = found.map(|found| &self.controls[found.pattern()]);
            let mut stretch = &text[start..found.map_or(text.len(), |found| found.start())];
            // Some control tokens swallow the white space beside them.
            if trim_start {
                stretch = stretch.trim_start();
            }
            if control.is_some_and(|(_, token)| token.lstrip) {
                stretch = stretch.trim_end();
            }
            if opens && start == 0 {
                ids.extend(self.encode_plain(stretch, self.tokenizer.get_pre_tokenizer())?);
            } else {
                self.append_cached(stretch, &mut ids)?;
            }
            if let (Some(found), Some((id, token))) = (found, control) {
                ids.push(*id);
                start = found.end();
                trim_start = token.rstrip;
            }
        }
        Ok(ids)
    }

    fn append_cached(&self, stretch: &str, ids: &mut Vec<u32>) -> tokenizers::Result<()> {
        if let Some(known) =
            self.cache.read().unwrap_or_else(PoisonError::into_inner).ids.get(stretch)
        {
            ids.extend(known);
            return Ok(());
        }
        let fresh = self.encode_plain(stretch, self.later_pre_tokenizer.as_ref())?;
        ids.extend(&fresh);

        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.bytes > CACHE_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += stretch.len();
        cache.ids.insert(stretch.into(), fresh);
        Ok(())
    }

    /// Encodes a stretch of escaped text as text, whatever it spells.
    fn encode_plain(
        &self,
        stretch: &str,
        pre_tokenizer: Option<&PreTokenizerWrapper>,
    ) -> tokenizers::Result<Vec<u32>> {
        if stretch.is_empty() {
            return Ok(Vec::new());
        }
        let model = self.tokenizer.get_model();
        let added = self.tokenizer.get_added_vocabulary();
        let text = escaper::unescape(stretch);
        let mut words = added.extract_and_normalize(self.tokenizer.get_normalizer(), &text);
        if let Some(pre_tokenizer) = pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut words)?;
        }

        let mut ids = Vec::new();
        for (word, _, added) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            for token in added.clone().map_or_else(|| model.tokenize(word), Ok)? {
                // Some models can also reach a control token by merging. Spell it letter by letter.
                if self.is_control_id(token.id) && word.contains(&token.value) {
                    for letter in token.value.split_inclusive(|_| true) {
                        ids.extend(model.tokenize(letter)?.iter().map(|token| token.id));
                    }
                } else {
                    ids.push(token.id);
                }
            }
        }
        Ok(ids)
    }

    fn is_control_id(&self, id: u32) -> bool {
        self.controls.binary_search_by_key(&id, |(id, _)| *id).is_ok()
    }
}

/// Added words, runs of white space and HTML tags that the template does not use are ordinary text.
/// All other added tokens are markup.
fn is_control(token: &AddedToken, template: &str) -> bool {
    let text = &token.content;
    let is_word = text.starts_with(|first: char| {
        first.is_alphanumeric() || first.is_whitespace() || first == '▁'
    });
    let element = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    let is_html = element.is_some_and(|element| {
        HTML_ELEMENTS.split(' ').any(|known| known == element.trim_start_matches('/'))
    });
    token.special || !(is_word || (is_html && !template.contains(text)))
}

/// SentencePiece tokenizers put a space before the start of the text. Each stretch is encoded on
/// its own, so they would put one before every stretch.
fn drop_opening_space(pre_tokenizer: &mut PreTokenizerWrapper) {
    match pre_tokenizer {
        PreTokenizerWrapper::Metaspace(step) if step.prepend_scheme == PrependScheme::First => {
            step.prepend_scheme = PrependScheme::Never;
        }
        PreTokenizerWrapper::Sequence(steps) => {
            steps.as_mut().iter_mut().for_each(drop_opening_space);
        }
        _ => {}
    }
}
