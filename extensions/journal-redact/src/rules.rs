//! The built-in rules for secrets, and finding their matches in one spelling of a text.
//!
//! Each rule follows a provider's own format, and starts with fixed text. None guesses from how random
//! a word looks, so a hash, a UUID or a picture is never taken for a key.

use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};

use self::Shape::{Labelled, Password, PrivateKey, Token, Word};

/// One kind of secret.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    name: &'static str,
    pattern: &'static str,
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    /// The match is the secret, and starts a word.
    Token,
    /// The match is the secret, and is a whole word. Its prefix is too short to count for much.
    Word,
    /// The pattern's group is the secret, and the rest says what it is.
    Labelled,
    /// The pattern's group is the password in a URL.
    Password,
    /// The pattern is the first line of a private key, and [`KEY_BODY`] must follow.
    PrivateKey,
}

const fn rule(name: &'static str, shape: Shape, pattern: &'static str) -> Rule {
    Rule { name, pattern, shape }
}

/// The built-in rules. If two match at the same place, the first counts.
#[rustfmt::skip]
pub static RULES: &[Rule] = &[
    rule("anthropic-key", Token, r"sk-ant-[A-Za-z0-9_-]{32,}"),
    rule("openai-key", Token, r"sk-(?:proj|svcacct|admin|None)-[A-Za-z0-9_-]{32,}"),
    rule("openai-legacy-key", Word, r"sk-[A-Za-z0-9]{48}"),
    rule("openrouter-key", Token, r"sk-or-v1-[0-9a-f]{64}"),
    rule("deepseek-key", Word, r"sk-[0-9a-f]{32}"),
    rule("groq-key", Token, r"gsk_[A-Za-z0-9]{48,}"),
    rule("xai-key", Token, r"xai-[A-Za-z0-9]{64,}"),
    rule("perplexity-key", Token, r"pplx-[A-Za-z0-9]{48,}"),
    rule("hugging-face-token", Word, r"hf_[A-Za-z0-9]{34}"),
    rule("replicate-token", Word, r"r8_[A-Za-z0-9]{37}"),
    rule("nvidia-key", Token, r"nvapi-[A-Za-z0-9_-]{60,}"),
    rule("langsmith-key", Token, r"lsv2_(?:pt|sk)_[0-9a-f]{32}_[0-9a-f]{10}"),
    rule("github-token", Token, r"gh[pousr]_[A-Za-z0-9]{36,}"),
    rule("github-fine-grained-token", Token, r"github_pat_[A-Za-z0-9_]{60,}"),
    rule("gitlab-token", Token, r"gl(?:pat|ptt|dt|rt|cbt|oas)-[A-Za-z0-9_-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9}|\.[0-9a-z]{9})?"),
    rule("aws-access-key-id", Word, r"A[KS]IA[A-Z0-9]{16}"),
    rule("aws-secret-access-key", Labelled, r#"(?:secret_access_key|SECRET_ACCESS_KEY|ecretAccessKey)[\\"' ]*[=: ][\\"' ]*([A-Za-z0-9/+]{40,})"#),
    rule("aws-session-token", Labelled, r#"(?:aws_session_token|AWS_SESSION_TOKEN|SessionToken)[\\"' ]*[=: ][\\"' ]*([A-Za-z0-9/+]{200,}=*)"#),
    rule("aws-bedrock-key", Token, r"ABSKQmVkcm9ja0FQSUtleS[A-Za-z0-9+/]{60,}=*"),
    rule("azure-storage-key", Labelled, r"AccountKey=([A-Za-z0-9+/]{86}==)"),
    rule("google-api-key", Word, r"AIza[A-Za-z0-9_-]{35}"),
    rule("google-oauth-secret", Token, r"GOCSPX-[A-Za-z0-9_-]{28,}"),
    rule("google-access-token", Token, r"ya29\.(?:[a-z]\.)?[A-Za-z0-9_-]{50,}"),
    rule("slack-token", Token, r"xox[abeprs]-[0-9]+-[A-Za-z0-9-]{20,}"),
    rule("slack-app-token", Token, r"xapp-[0-9]-[A-Z0-9]+-[0-9]+-[A-Za-z0-9]{32,}"),
    rule("slack-webhook", Labelled, r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/([A-Za-z0-9]{24,})"),
    rule("stripe-key", Token, r"[sr]k_(?:live|test)_[A-Za-z0-9]{24,}"),
    rule("stripe-webhook-secret", Token, r"whsec_[A-Za-z0-9+/]{32,}=*"),
    rule("npm-token", Token, r"npm_[A-Za-z0-9]{36,}"),
    rule("pypi-token", Token, r"pypi-AgE[A-Za-z0-9_-]{50,}"),
    rule("docker-token", Token, r"dckr_pat_[A-Za-z0-9_-]{27,}"),
    rule("digitalocean-token", Token, r"dop_v1_[0-9a-f]{64}"),
    rule("sendgrid-key", Word, r"SG\.[A-Za-z0-9_-]{22}\.[A-Za-z0-9_-]{43}"),
    rule("age-key", Token, r"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
    rule("private-key", PrivateKey, r"-----BEGIN [A-Z0-9 ]{0,12}PRIVATE KEY(?: BLOCK)?-----"),
    rule("jwt", Token, r"eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{7,}\.[A-Za-z0-9_-]{16,}"),
    rule("url-password", Password, r#"://[A-Za-z0-9._~%+@-]*:([^\x00-\x20/"'`<>\\]+)@[A-Za-z0-9\[][A-Za-z0-9._-]*"#),
];

/// What follows a private key's first line: its headers, its lines of base64 and, unless it is cut short,
/// its last line. A `GAP` is whatever stands between two lines where a tool shows a file, such as line
/// numbers, the marks of a diff, quotes and escapes.
const KEY_BODY: &str = r#"(?x)
    (?: GAP (?:Proc-Type|DEK-Info|Version|Comment): [^\n\\"]* )*
    (?: GAP [A-Za-z0-9+/=]{24,} )+
    (?: (?: GAP [A-Za-z0-9+/=]+ ){0,2} GAP -----END\ [A-Z0-9\ ]+----- )?"#;
const GAP: &str = r"(?:\\[nrt]|[^A-Za-z]){0,32}";

/// What manuals and templates have in a URL in place of a password.
const NO_PASSWORDS: &str = "apikey api_key bar changeme example key mypass mypassword mysecretpassword \
    p pass passwd password pat pw pwd secret test token x-oauth-basic";

/// This much base64 before a match shows that the match is a chance part of something encoded.
const ENCODED_BYTES: usize = 64;

// A test compiles both, so neither is ever `None`.
static ALL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new_many(&Vec::from_iter(RULES.iter().map(Rule::pattern))).ok());
static BODY: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&KEY_BODY.replace("GAP", GAP)).ok());

impl Rule {
    /// Its name, such as `github-token`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// A regular expression that matches wherever the rule does. The rule also looks at what is around a
    /// match, and passes over placeholders.
    pub fn pattern(&self) -> &'static str {
        self.pattern
    }
}

/// A rule's match in some text.
#[derive(Clone, Debug)]
pub(crate) struct Match {
    pub rule: &'static Rule,
    /// All that the rule needs to see.
    pub whole: Range<usize>,
    /// The part of that which must go.
    pub secret: Range<usize>,
}

impl Match {
    /// Enough of the match in `text` to tell which secret it is, and too little to use it.
    pub fn preview(&self, text: &str) -> String {
        let secret = &text[self.secret.clone()];
        match self.rule.shape {
            Password => format!("…{}", &text[self.secret.end..self.whole.end]),
            PrivateKey => format!("{}…", secret.split_inclusive("KEY").next().unwrap_or_default()),
            // These secrets are ASCII, and have at least 20 characters.
            Labelled => format!("…{}", &secret[secret.len() - 4..]),
            Token | Word => {
                format!("{}…{}", &secret[..(secret.len() / 5).min(12)], &secret[secret.len() - 4..])
            }
        }
    }
}

/// The matches in `text`, just as it is spelled, by their starts. No two have the same secret.
pub(crate) fn find(text: &str) -> Vec<Match> {
    let (mut matches, mut from) = (Vec::<Match>::new(), 0);
    let Some(all) = &*ALL else { return matches };
    while let Some(found) = all.find(Input::new(text).range(from..)) {
        let rule = &RULES[found.pattern().as_usize()];
        // Every pattern starts with ASCII. The user's name in a URL may be a token of its own.
        from = found.start() + 1;
        let mut whole = found.range();
        let secret = match rule.shape {
            Token | Word => is_apart(text, &whole, rule.shape).then(|| whole.clone()),
            Labelled => group(all, text, &whole),
            Password => group(all, text, &whole)
                .filter(|it| is_password(&text[whole.start + 3..it.start - 1], &text[it.clone()])),
            PrivateKey => key_end(text, whole.end).map(|end| {
                whole.end = end;
                whole.clone()
            }),
        };
        let Some(secret) = secret.filter(|secret| !is_placeholder(&text[secret.clone()])) else {
            continue;
        };
        if secret == whole {
            from = whole.end;
        }
        // A token that serves as a password is named for its provider.
        matches.pop_if(|last| last.secret == secret);
        matches.push(Match { rule, whole, secret });
    }
    matches
}

/// The first group of the match that lies at `whole`.
fn group(all: &Regex, text: &str, whole: &Range<usize>) -> Option<Range<usize>> {
    let mut groups = all.create_captures();
    all.captures(Input::new(text).range(whole.clone()).anchored(Anchored::Yes), &mut groups);
    groups.get_group(1).map(|group| group.range())
}

/// Where the private key ends whose first line ends at `from`, if a key does follow.
fn key_end(text: &str, from: usize) -> Option<usize> {
    let body = BODY.as_ref()?.find(Input::new(text).range(from..).anchored(Anchored::Yes))?;
    Some(body.end())
}

/// Whether a match is not just a part of some longer word.
fn is_apart(text: &str, found: &Range<usize>, shape: Shape) -> bool {
    let (before, after) = (&text.as_bytes()[..found.start], text.as_bytes().get(found.end));
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let starts_word = match before {
        [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    };
    let is_encoded = before
        .last_chunk::<ENCODED_BYTES>()
        .is_some_and(|run| run.iter().all(|byte| is_in_word(byte) || b"+/".contains(byte)));
    starts_word && !is_encoded && !(shape == Word && after.is_some_and(is_in_word))
}

/// Whether this is what a manual shows in place of a secret.
fn is_placeholder(secret: &str) -> bool {
    ["xxxxxxxx", "XXXXXXXX", "your-", "your_", "YOUR_"].iter().any(|it| secret.contains(it))
        || ["EXAMPLE", "EXAMPLEKEY"].iter().any(|it| secret.ends_with(it))
}

/// Whether the text between `user:` and `@` in a URL is a password, and no variable, mark or port.
fn is_password(user: &str, password: &str) -> bool {
    let is_name = |text: &str| text.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_');
    let is_variable = password.contains("${")
        || password.contains("$(")
        || password.starts_with(['{', '['])
        || password.starts_with("#{")
        || password.starts_with("%(")
        || matches!(password, "%s" | "%v")
        || password.strip_prefix(['$', '%']).is_some_and(|it| is_name(it.trim_end_matches('%')))
        || (is_name(password) && password.to_ascii_lowercase().ends_with("password"))
        || (is_name(password)
            && ["_TOKEN", "_KEY", "_PASS"].iter().any(|it| password.ends_with(it)));
    let is_mark = password.contains("REDACTED") || password.chars().all(|it| "*xX.…█".contains(it));
    let after_port = password.trim_start_matches(|it: char| it.is_ascii_digit());
    let is_port = (2..=5).contains(&(password.len() - after_port.len()))
        && after_port.starts_with(['?', '#', ',', ';', ')', '|']);
    let is_listed = NO_PASSWORDS.split_whitespace().any(|it| it.eq_ignore_ascii_case(password));
    !(is_variable || is_mark || is_port || is_listed || password == user)
}
