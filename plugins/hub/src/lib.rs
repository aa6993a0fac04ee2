//! Finds and downloads Hugging Face models, for inoculate.
