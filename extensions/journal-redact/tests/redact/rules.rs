//! The built-in rules, and masking a text with them. Every key here is put together from pieces, so that
//! no scanner takes this file for a leak.

use journal_redact::{RULES, mask, mask_bytes};
use serde_json::{Value, json};

const ALPHANUMERIC: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// `len` characters of `alphabet` that look random, and are the same on every run.
fn noise(alphabet: &str, len: usize, seed: u64) -> String {
    let mut state = seed;
    let next = |_| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        char::from(alphabet.as_bytes()[(state >> 33) as usize % alphabet.len()])
    };
    (0..len).map(next).collect()
}

/// A GitHub token, which differs for each `seed`.
pub fn token(seed: u64) -> String {
    ["gh", "p_", &noise(ALPHANUMERIC, 36, seed)].concat()
}

/// The lines of a private key.
pub fn private_key() -> Vec<String> {
    let edge = |word| format!("-----{word} RSA {} KEY-----", "PRIVATE");
    let body = [64, 64, 64, 11].into_iter().zip(1..).map(|(len, it)| noise(ALPHANUMERIC, len, it));
    [edge("BEGIN")].into_iter().chain(body).chain([edge("END")]).collect()
}

/// For each rule: its name, and the text before, of and after a secret.
pub fn samples() -> Vec<(&'static str, [String; 3])> {
    let any = |len| noise(ALPHANUMERIC, len, len as u64);
    let hex = |len| noise("0123456789abcdef", len, 7);
    let upper = |len| noise("ABCDEFGHJKLMNPQRSTUVW234567", len, 9);
    let bare = |rule, parts: &[&str]| (rule, [String::new(), parts.concat(), String::new()]);
    let after = |rule, label: &[&str], secret| (rule, [label.concat(), secret, String::new()]);
    vec![
        bare("anthropic-key", &["sk-", "ant-api03-", &any(40), "_-", &any(51), "AA"]),
        bare("openai-key", &["sk-", "proj-", &any(74), "_", &any(81)]),
        bare("openai-legacy-key", &["sk-", &any(48)]),
        bare("openrouter-key", &["sk-", "or-v1-", &hex(64)]),
        bare("deepseek-key", &["sk-", &hex(32)]),
        bare("groq-key", &["gs", "k_", &any(52)]),
        bare("xai-key", &["xa", "i-", &any(80)]),
        bare("perplexity-key", &["pp", "lx-", &any(48)]),
        bare("hugging-face-token", &["h", "f_", &any(34)]),
        bare("replicate-token", &["r", "8_", &any(37)]),
        bare("nvidia-key", &["nv", "api-", &any(64)]),
        bare("langsmith-key", &["ls", "v2_pt_", &hex(32), "_", &hex(10)]),
        bare("github-token", &[&token(1)]),
        bare("github-fine-grained-token", &["github", "_pat_", &any(22), "_", &any(59)]),
        bare("gitlab-token", &["gl", "pat-", &any(20)]),
        bare("aws-access-key-id", &["AK", "IA", &upper(16)]),
        after("aws-secret-access-key", &["aws_secret", "_access_key = "], any(19) + "/" + &any(20)),
        after("aws-session-token", &["AWS_SESSION", "_TOKEN="], any(356)),
        bare("aws-bedrock-key", &["AB", "SKQmVkcm9ja0FQSUtleS", &any(109), "="]),
        after("azure-storage-key", &["Account", "Key="], any(86) + "=="),
        bare("google-api-key", &["AI", "za", &any(35)]),
        bare("google-oauth-secret", &["GOC", "SPX-", &any(28)]),
        bare("google-access-token", &["ya", "29.", &any(160)]),
        bare("slack-token", &["xo", "xb-", "2048163264128-5121024204840-", &any(24)]),
        bare("slack-app-token", &["xa", "pp-1-A", &upper(10), "-2048163264128-", &hex(64)]),
        after("slack-webhook", &["https://hooks.", "slack.com/services/T0123/B0456/"], any(24)),
        bare("stripe-key", &["sk_", "live_", &any(99)]),
        bare("stripe-webhook-secret", &["wh", "sec_", &any(32)]),
        bare("npm-token", &["np", "m_", &any(36)]),
        bare("pypi-token", &["py", "pi-AgEIcHlwaS5vcmc", &any(150)]),
        bare("docker-token", &["dckr", "_pat_", &any(27)]),
        bare("digitalocean-token", &["do", "p_v1_", &hex(64)]),
        bare("sendgrid-key", &["S", "G.", &any(22), ".", &any(43)]),
        bare("age-key", &["AGE-SECRET", "-KEY-1", &upper(58)]),
        bare("private-key", &[&private_key().join("\n")]),
        bare("jwt", &["ey", "J", &any(33), ".ey", "J", &any(70), ".", &any(43)]),
        ("url-password", ["postgres://app:".into(), any(9) + "%21@é", "@db.internal/shop".into()]),
    ]
}

#[test]
fn each_rule_masks_its_secret_and_nothing_around_it() {
    assert!(samples().iter().map(|(rule, _)| *rule).eq(RULES.iter().map(|rule| rule.name())));
    for (rule, [before, secret, after]) in samples() {
        for (left, right) in [("", ""), ("KEY=", "\nnext"), ("use `", "`."), ("密钥是", " 。")]
        {
            let text = [left, &before, &secret, &after, right].concat();
            let (masked, wanted) = (mask(&text), [left, &before, "[REDACTED]", &after, right]);
            assert_eq!((&*masked.text, masked.count), (&*wanted.concat(), 1), "{rule}");
            assert_eq!(mask(&masked.text).count, 0, "{rule}");
        }
    }
}

#[test]
fn json_stays_json_however_deep_the_secret_is() {
    let nest = |text: &str| json!({"out": json!({"log": format!("a\n{text}\n")}).to_string()});
    for (rule, [before, secret, after]) in samples() {
        let line = nest(&[&*before, &secret, &after].concat()).to_string();
        let masked: Value = serde_json::from_str(&mask(&line).text).unwrap();
        assert_eq!(masked, nest(&[&before, "[REDACTED]", &after].concat()), "{rule}");
    }
    let by_token = json!({token(1): 1, token(2): 2}).to_string();
    let masked: Value = serde_json::from_str(&mask(&by_token).text).unwrap();
    assert_eq!(masked.as_object().unwrap().len(), 2);
}

#[test]
fn a_private_key_is_masked_as_tools_show_it() {
    let lines = private_key();
    let each = |show: &dyn Fn(usize, &str) -> String| {
        Vec::from_iter(lines.iter().enumerate().map(|(number, line)| show(number, line)))
    };
    let patch = json!({"lines": each(&|_, line| format!("+{line}"))}).to_string();
    let forms = [
        each(&|number, line| format!("{number:>6}→{line}")).join("\n"),
        each(&|_, line| format!("    \"{line}\\n\" +")).join("\r\n"),
        lines[..4].join("\n") + "\nOutput was cut here",
        json!({"patch": patch}).to_string(),
        patch,
    ];
    for text in forms {
        let masked = mask(&text);
        assert_eq!(masked.count, 1, "{text}");
        assert!(lines[1..5].iter().all(|line| !masked.text.contains(line)), "{}", masked.text);
        let is_json = |text: &str| serde_json::from_str::<Value>(text).is_ok();
        assert_eq!(is_json(&masked.text), is_json(&text));
    }
}

#[test]
fn colours_encodings_and_stray_bytes_hide_no_secret() {
    let key = token(1);
    let coloured = format!("\x1b[1;31m{}\x1b[0m{}", &key[..4], &key[4..]);
    for text in [coloured, format!("?next=a%3D{key}"), format!("https://{key}:x-oauth-basic@host")]
    {
        assert!(!mask(&text).text.contains(&key[4..]), "{text}");
    }
    let bytes = [b"\xff\xfe ", key.as_bytes(), b" \xc3"].concat();
    assert_eq!(mask_bytes(&bytes).unwrap(), b"\xff\xfe [REDACTED] \xc3");
    assert_eq!(mask_bytes(b"\xff nothing"), None);
}

#[test]
fn placeholders_and_look_alikes_are_left_alone() {
    let url = |login: &str| format!("postgres://{login}@localhost:5432/app");
    let logins = "user:password postgres:postgres app:${DB_PASS} app:$PASS app:{pw} app:<secret> \
        app:%s app:*** app:YOUR_PASSWORD oauth2:GITLAB_TOKEN git";
    let others = [
        ["gh", "p_", &"x".repeat(36)].concat(),
        ["AK", "IAIOSFODNN7", "EXAMPLE"].concat(),
        ["sk-", "ant-api03-your-key-goes-here-and-is-very-long"].concat(),
        format!("task-{}", noise("0123456789abcdef", 32, 1)),
        format!(
            "if pem.starts_with(\"{}\") {{ parse_the_traditional_format(pem) }}",
            private_key()[0]
        ),
        "http://localhost:3000?email=someone@example.com npm_config_registry".to_owned(),
        format!("{}-{}", noise(ALPHANUMERIC, 80, 1), token(1)),
        noise(&format!("{ALPHANUMERIC}-_"), 1 << 20, 2),
    ];
    for text in logins.split_whitespace().map(url).chain(others) {
        assert_eq!(mask(&text).count, 0, "{text:.200}");
    }
}
