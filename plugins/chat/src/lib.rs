//! Chat templates and tokenizers of Hugging Face models, for inoculate.
