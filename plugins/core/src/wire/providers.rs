//! The environment variables with which clients find each provider.

/// A provider whose clients take their address from the environment.
pub struct Provider {
    /// What it is called in a scenario that `init` writes.
    pub name: &'static str,
    /// The variables that hold its address. Clients differ in which they read.
    pub addresses: &'static [&'static str],
    /// The variables that hold its key.
    pub keys: &'static [&'static str],
    /// Where clients go if no address is set.
    pub usual_address: Option<&'static str>,
    /// The header in which a key is sent, unless it is a bearer token.
    pub key_header: Option<&'static str>,
}

/// OpenAI is the first.
pub const PROVIDERS: [Provider; 4] = [
    Provider {
        name: "openai",
        addresses: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        keys: &["OPENAI_API_KEY"],
        usual_address: Some("https://api.openai.com/v1"),
        key_header: None,
    },
    Provider {
        name: "anthropic",
        addresses: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"],
        keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        usual_address: Some("https://api.anthropic.com"),
        key_header: Some("x-api-key"),
    },
    Provider {
        name: "gemini",
        addresses: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"],
        keys: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        usual_address: Some("https://generativelanguage.googleapis.com"),
        key_header: Some("x-goog-api-key"),
    },
    Provider {
        name: "azure",
        addresses: &["AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"],
        keys: &["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
        usual_address: None,
        key_header: Some("api-key"),
    },
];

impl Provider {
    /// The one whose address is in `variable`.
    pub fn at(variable: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.addresses.contains(&variable))
    }

    /// Whether its addresses end in `/v1`, as OpenAI's do. Other clients add the version themselves.
    pub fn is_openai(&self) -> bool {
        self.name == PROVIDERS[0].name
    }
}
