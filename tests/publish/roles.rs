//! Keys that are renewed. One mock on loopback is both their issuer and the bucket, and every address that the command
//! could use is set to it.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use crate::proxy::{answer, read_request};
use crate::shell::Shell;

const LIST: &str = "results list 1 --store s3://bucket";
const ROLES: [&str; 3] = ["instance", "container", "web-identity"];

#[derive(Clone, Copy)]
enum Issuer {
    /// Its first keys have run out by the next request, and the others last.
    Works,
    /// Refuses to renew its first keys.
    WorksOnce,
    /// Takes each request to renew its first keys, and never answers.
    Stalls,
    Answers(u16, &'static str),
}

struct Mock {
    endpoint: String,
    pod_url: String,
    /// `issued KEY`, `used KEY`, `refused` or `stalled`, in order.
    events: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn start(issuer: Issuer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (endpoint, events) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<_>>::default());
        let mock = Self { pod_url: format!("{endpoint}/pod"), endpoint, events: events.clone() };
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for client in listener.incoming().flatten() {
                let head = read_request(&client).unwrap().0.join("\n");
                match reply(&head, issuer, &mut events.lock()) {
                    Some((status, body)) => answer(&client, status, &body).unwrap(),
                    None => unanswered.push(client),
                }
            }
        });
        mock
    }

    /// `changes` replace variables. None of them may unset the address of the metadata service, STS or S3.
    fn shell<'a>(&'a self, changes: &[(&'a str, &'a str)]) -> Shell<'a> {
        let variables = [
            ("AWS_ENDPOINT_URL", self.endpoint.as_str()),
            ("AWS_ENDPOINT_URL_STS", &self.endpoint),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &self.endpoint),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &self.pod_url),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "token"),
            ("AWS_ROLE_ARN", "reader"),
        ];
        let shell = Shell::with([&variables, changes].concat());
        shell.write("token", "proof");
        shell
    }

    fn events(&self) -> Vec<String> {
        self.events.lock().clone()
    }
}

fn reply(head: &str, issuer: Issuer, events: &mut Vec<String>) -> Option<(u16, String)> {
    let has = |parts: &[&str]| parts.iter().all(|part| head.contains(part));
    if let Some((_, signed)) = head.split_once("Credential=") {
        let key = signed.split('/').next().unwrap();
        events.push(format!("used {key}"));
        return match has(&["list-type", &format!("x-amz-security-token: token-of-{key}")]) {
            true => Some((200, "<ListBucketResult/>".into())),
            false => Some((404, String::new())),
        };
    }
    let refusal = match issuer {
        Issuer::Answers(status, body) => Some((status, body)),
        Issuer::WorksOnce if !events.is_empty() => Some((403, "")),
        Issuer::Stalls if !events.is_empty() => {
            events.push("stalled".into());
            return None;
        }
        _ => None,
    };
    if let Some((status, body)) = refusal {
        events.push("refused".into());
        return Some((status, body.into()));
    }
    let (key, end) =
        if events.is_empty() { ("first", "2001-01-01T00:00:00Z") } else { ("next", "2100-01-01T00:00:00Z") };
    let keys = if has(&["PUT /latest/api/token "]) {
        return Some((200, "proof".into()));
    } else if has(&["/security-credentials/ ", "token: proof"]) {
        return Some((200, "reader".into()));
    } else if has(&["/security-credentials/reader ", "token: proof"]) || has(&["GET /pod ", "authorization: proof"]) {
        format!(r#"{{"AccessKeyId":"{key}","SecretAccessKey":"s","Token":"token-of-{key}","Expiration":"{end}"}}"#)
    } else if has(&["Action=AssumeRoleWithWebIdentity", "RoleArn=reader", "WebIdentityToken=proof"]) {
        format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>{key}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
             <SessionToken>token-of-{key}</SessionToken><Expiration>{end}</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )
    } else {
        return Some((400, String::new()));
    };
    events.push(format!("issued {key}"));
    Some((200, keys))
}

#[test]
fn keys_are_renewed_when_they_run_out_and_kept_until_then() {
    for role in ROLES {
        let mock = Mock::start(Issuer::Works);
        let shell = mock.shell(&[("AWS_ACCESS_KEY_ID", "fixed"), ("AWS_SECRET_ACCESS_KEY", "fixed")]);
        shell.ok(&format!("results expire --older-than 1d --store s3://bucket --s3-role {role}"));
        assert_eq!(mock.events(), ["issued first", "used first", "issued next", "used next", "used next"], "{role}");
    }
}

#[test]
fn the_last_keys_bridge_a_failed_renewal() {
    let mock = Mock::start(Issuer::WorksOnce);
    mock.shell(&[]).ok(&format!("{LIST} --s3-role container"));
    assert_eq!(mock.events(), ["issued first", "used first", "refused", "used first"]);
}

#[test]
fn an_issuer_that_is_down_is_not_asked_again_for_each_request() {
    for (issuer, failure) in [(Issuer::WorksOnce, "refused"), (Issuer::Stalls, "stalled")] {
        let mock = Mock::start(issuer);
        mock.shell(&[]).ok("results expire --older-than 1d --store s3://bucket --s3-role container");
        assert_eq!(mock.events(), ["issued first", "used first", failure, "used first", "used first"]);
    }
}

#[test]
fn no_issuer_is_asked_unless_its_role_is_chosen_and_complete() {
    let mock = Mock::start(Issuer::Works);
    mock.shell(&[]).says(LIST, 1, "set AWS_ACCESS_KEY_ID");
    for (role, change, words) in [
        ("web-identity", ("AWS_ROLE_ARN", ""), "set AWS_ROLE_ARN"),
        ("web-identity", ("AWS_WEB_IDENTITY_TOKEN_FILE", ""), "set AWS_WEB_IDENTITY_TOKEN_FILE"),
        ("web-identity", ("AWS_WEB_IDENTITY_TOKEN_FILE", "typo"), "typo"),
        ("container", ("AWS_CONTAINER_CREDENTIALS_FULL_URI", ""), "or AWS_CONTAINER_CREDENTIALS_FULL_URI"),
        ("container", ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", ""), "set AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ("container", ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "typo"), "could not read the token in typo"),
    ] {
        mock.shell(&[change]).says(&format!("{LIST} --s3-role {role}"), 1, words);
    }
    let shell = mock.shell(&[]);
    shell.write("token", "proof\n");
    shell.says(&format!("{LIST} --s3-role container"), 1, "token in token holds a control character");
    assert_eq!(mock.events(), [""; 0]);
}

#[test]
fn an_issuer_that_fails_is_named() {
    let denied = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not you</Message></Error></ErrorResponse>";
    let odd = r#"{"AccessKeyId":"a\n","SecretAccessKey":"s","Token":"t","Expiration":"2100-01-01T00:00:00Z"}"#;
    for (role, status, body, words) in [
        ("web-identity", 403, denied, "the web identity: SERVER answered 403 Forbidden: AccessDenied: Not you\n"),
        ("instance", 404, "<html>", "the instance's role: SERVER answered 404 Not Found\n"),
        ("instance", 200, "<html>\n", "the instance's role: SERVER did not answer as a metadata service does\n"),
        ("container", 200, odd, "the pod's role: they hold a control character\n"),
    ] {
        let mock = Mock::start(Issuer::Answers(status, body));
        let words = format!("got no keys for {}", words.replace("SERVER", &mock.endpoint["http://".len()..]));
        mock.shell(&[]).says(&format!("{LIST} --s3-role {role}"), 1, &words);
        assert!(mock.events().iter().all(|event| event == "refused"));
    }
}
