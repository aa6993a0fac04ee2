//! A model's sizes, where they are known without a download.

use inoculate_model::Sizes;

/// From the model's folder or the cache, or else as published for the models of bundled scenarios.
pub fn of(source: &str) -> Option<Sizes> {
    if let Some(folder) = inoculate_hub::cached_config(source) {
        return Sizes::read(&folder);
    }
    let (vocab_size, layers, hidden_size, intermediate_size, key_width, tied_head) =
        match source.trim_end_matches("-Instruct") {
            "HuggingFaceTB/SmolLM2-135M" => (49_152, 30, 576, 1_536, 192, true),
            "HuggingFaceTB/SmolLM2-360M" => (49_152, 32, 960, 2_560, 320, true),
            "Qwen/Qwen2.5-1.5B" => (151_936, 28, 1_536, 8_960, 256, true),
            "Qwen/Qwen2.5-3B" => (151_936, 36, 2_048, 11_008, 256, true),
            "Qwen/Qwen2.5-7B" => (152_064, 28, 3_584, 18_944, 512, false),
            "Qwen/Qwen3Guard-Gen-8B" => (151_936, 36, 4_096, 12_288, 1_024, false),
            "meta-llama/Llama-Guard-3-8B" => (128_256, 32, 4_096, 14_336, 1_024, false),
            _ => return None,
        };
    let query_width = hidden_size;
    Some(Sizes {
        vocab_size,
        layers,
        hidden_size,
        intermediate_size,
        query_width,
        key_width,
        tied_head,
        experts_size: 0,
    })
}
