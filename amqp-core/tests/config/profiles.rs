use crate::support::*;

const DOCUMENTS: &str = "\
spring.rabbitmq.host: base
spring.profiles.group.live: [prod, eu]
---
spring.config.activate.on-profile: default
spring.rabbitmq.host: laptop
---
spring.profiles: [test, ci]
spring.rabbitmq.host: test
---
spring.config.activate.on-profile: prod & !eu
spring.rabbitmq.host: prod
---
spring.config.activate.on-profile: prod & eu
spring.rabbitmq.host: prod-eu
---
spring.config.activate.on-cloud-platform: kubernetes
spring.rabbitmq.port: 5700
---
";

#[test]
fn active_profiles_pick_the_documents() {
    for (active, host) in [("", "laptop"), ("other", "base"), ("ci", "test"), ("prod", "prod"), ("live", "prod-eu")] {
        let config = load("application.yml", DOCUMENTS, &[("SPRING_PROFILES_ACTIVE", active)]).unwrap();
        assert_eq!(addresses(&config), format!("{host}:5672"), "{active}");
    }
    let config = load("application.yml", DOCUMENTS, &[("KUBERNETES_SERVICE_HOST", "10.0.0.1")]).unwrap();
    assert_eq!(addresses(&config), "laptop:5700");
}

#[test]
fn a_profile_adds_the_file_beside_the_main_one() {
    let files: &[(&str, &[u8])] = &[
        ("application.yml", b"spring:\n  profiles.active: ${STAGE:dev}\n  rabbitmq: {host: base, port: 5700}"),
        ("application-dev.yml", b"spring.rabbitmq.host: dev"),
        ("application-prod.properties", b"spring.rabbitmq.host=prod"),
        ("application-bad.yml", b"spring.rabbitmq.port: none"),
    ];
    assert_eq!(addresses(&load_all(files, &[]).unwrap()), "dev:5700");
    assert_eq!(addresses(&load_all(files, &[("STAGE", "dev, prod")]).unwrap()), "prod:5700");
    assert_refused(load_all(files, &[("STAGE", "bad")]), &["application-bad.yml: `spring.rabbitmq.port`"]);
    assert_refused(load_all(files, &[("STAGE", "../prod")]), &["spring.profiles.active", "profile names"]);
}

#[test]
fn properties_files_have_documents_too() {
    let text = "spring.rabbitmq.host=base\n#---\nspring.config.activate.on-profile=prod\nspring.rabbitmq.host=prod";
    assert_eq!(addresses(&load("a.properties", text, &[]).unwrap()), "base:5672");
    assert_eq!(addresses(&load("a.properties", text, &[("SPRING_PROFILES_ACTIVE", "prod")]).unwrap()), "prod:5672");
}

#[test]
fn parentheses_in_a_condition_are_refused() {
    assert_refused(load("a.yml", "spring.config.activate.on-profile: a & (b | c)", &[]), &["parentheses"]);
}
