use super::*;
use crate::ErrorKind;

#[test]
fn defaults_and_presets_are_legal_and_wise() {
    let default = Settings::default;
    for settings in [default(), default().fast(), default().conservative(), default().aggressive()] {
        assert_eq!(settings.check().unwrap(), Vec::<String>::new());
    }
    assert_eq!(default().grace(), secs(3));
}

#[test]
fn a_file_applies_its_preset_first() {
    let text = "heartbeat = '100ms'\npreset = 'fast, aggressive'\nhandoff = true\nrestart_ratio = 1\nalert_warn = '3m'";
    let built = Settings::default().fast().aggressive().heartbeat(millis(100)).handoff(true).restart_ratio(1.0);
    assert_eq!(Settings::from_toml(text).unwrap(), built.alert_warn(secs(180)));
}

#[test]
fn each_broken_rule_is_named() {
    for (text, named) in [
        ("id_lease = '5s'", "three heartbeats"),
        ("heartbeat_expiry = '31s'", "id_lease (30s) must be at least heartbeat_expiry"),
        ("heartbeat_expiry = '3s'", "two heartbeats"),
        ("emergency_grace = '7s'", "emergency_grace"),
        ("cold_window = '9s'", "planned_window"),
        ("cooldown = '11s'", "cooldown"),
        ("cooldown = '0s'", "cooldown must be from"),
        ("heartbeat = '9999999h'", "heartbeat must be from"),
        ("heartbeat = '-2s'", "heartbeat must be a duration"),
        ("heartbeat = 2", "heartbeat must be a duration"),
        ("leader_lease = '50ms'", "NATS"),
        ("id_first = 1000", "id_first"),
        ("restart_ratio = nan", "restart_ratio"),
        ("handoff_jitter = 2", "handoff_jitter"),
        ("handoff_backoff = '1s'", "handoff_backoff_max"),
        ("alert_warn = '5min'", "must rise"),
        ("degraded_errors = 0", "degraded_errors"),
        ("name = 'a.>'", "name must be"),
        ("claim_bucket = 'overspill-ids'", "of its own"),
        ("hartbeat = '2s'", "no setting called \"hartbeat\""),
        ("preset = 'slow'", "\"slow\""),
        ("[heartbeat]", "must be text"),
    ] {
        let error = Settings::from_toml(text).and_then(|settings| settings.check()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(named), "{text}: {error}");
    }
}

#[test]
fn unwise_values_get_a_warning() {
    let warnings = Settings::default().heartbeat_expiry(secs(4)).emergency_grace(secs(0)).check().unwrap();
    assert!(warnings[0].starts_with("heartbeat_expiry") && warnings[1].starts_with("emergency_grace"), "{warnings:?}");
}

#[test]
fn a_syntax_error_gives_the_line_without_quoting_it() {
    let error = Settings::from_toml("name = 'a'\nnats_password = 'hunter2").unwrap_err().to_string();
    assert!(error.starts_with("line 2") && !error.contains("hunter2"), "{error}");
}

#[test]
fn balanced_names_the_defaults() {
    assert_eq!(Settings::from_toml("preset = 'balanced'").unwrap(), Settings::default());
    assert_eq!(Settings::default().aggressive().balanced(), Settings::default());
}

#[test]
fn workers_compare_what_settings_mean_in_a_text_that_never_changes() {
    let same = "emergency_grace = '3000ms'\nid_bucket = 'overspill-ids'\nstop_timeout = '1min'";
    let shared = Settings::from_toml(same).unwrap().shared();
    assert_eq!(shared, Settings::default().shared());
    let texts = ["handoff_backoff", "alert_warn", "restart_ratio", "handoff", "replicas"].map(|name| &shared[name]);
    assert_eq!(texts, ["50ms", "120s", "0.5", "false", "1"]);
}
