//! Whose each well-known key is, so that one provider is never sent another's.

pub struct Provider {
    keys: &'static [&'static str],
    hosts: &'static [&'static str],
    base_urls: &'static [&'static str],
}

const PROVIDERS: [Provider; 6] = [
    Provider {
        keys: &[
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "CLAUDE_CODE_OAUTH_TOKEN",
        ],
        hosts: &["api.anthropic.com"],
        base_urls: &["ANTHROPIC_BASE_URL"],
    },
    Provider {
        keys: &["OPENAI_API_KEY", "CODEX_API_KEY"],
        hosts: &["api.openai.com"],
        base_urls: &["OPENAI_BASE_URL"],
    },
    Provider {
        keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        hosts: &[
            "generativelanguage.googleapis.com",
            "aiplatform.googleapis.com",
        ],
        base_urls: &["GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"],
    },
    Provider {
        keys: &["OPENROUTER_API_KEY"],
        hosts: &["openrouter.ai"],
        base_urls: &[],
    },
    Provider {
        keys: &["OPENCODE_API_KEY"],
        hosts: &["opencode.ai"],
        base_urls: &[],
    },
    Provider {
        // Qwen Code looks for Alibaba's key under OpenAI's name too.
        keys: &[
            "DASHSCOPE_API_KEY",
            "BAILIAN_CODING_PLAN_API_KEY",
            "OPENAI_API_KEY",
        ],
        hosts: &[
            "dashscope.aliyuncs.com",
            "dashscope-intl.aliyuncs.com",
            "dashscope-us.aliyuncs.com",
            "cn-hongkong.dashscope.aliyuncs.com",
            "coding.dashscope.aliyuncs.com",
            "coding-intl.dashscope.aliyuncs.com",
        ],
        base_urls: &[],
    },
];

pub fn of_host(host: &str) -> Option<&'static Provider> {
    PROVIDERS
        .iter()
        .find(|provider| provider.hosts.contains(&host))
}

pub fn of_base_url(variable: &str) -> Option<&'static Provider> {
    PROVIDERS
        .iter()
        .find(|provider| provider.base_urls.contains(&variable))
}

impl Provider {
    /// Whether the key is named after a provider that comes before it.
    pub fn borrows(&self, key: &str) -> bool {
        let first = PROVIDERS.iter().find(|other| other.keys.contains(&key));
        first.is_some_and(|first| first.hosts != self.hosts)
    }

    /// A key of an unknown name could be anyone's.
    pub fn may_own(&self, key: &str) -> bool {
        self.keys.contains(&key) || !PROVIDERS.iter().any(|other| other.keys.contains(&key))
    }
}
