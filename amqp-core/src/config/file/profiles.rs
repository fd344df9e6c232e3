//! Picks the documents and neighbouring files that the active Spring profiles call for.

use std::path::Path;

use super::{FORMATS, read_documents};
use crate::config::placeholders::Scope;
use crate::config::properties::{Entries, Entry, Variables};
use crate::config::{ConfigError, values};

const MOST_PROFILES: usize = 64;
const ON_PLATFORM: &str = "spring.config.activate.on-cloud-platform";

/// The entries of the file, then those of `name-PROFILE.*` for each active profile.
pub(in crate::config) fn read_with_profiles(path: &Path, variables: &Variables) -> Result<Entries, ConfigError> {
    let mut documents = read_documents(path)?;
    let mut unconditional = Entries::default();
    for document in documents.iter().filter(|document| condition(document).is_none()) {
        if is_on_platform(document, variables) {
            unconditional.extend(document.iter().cloned());
        }
    }
    let active = active_profiles(Scope { code: None, variables, files: &unconditional })?;

    let stem = path.file_stem().unwrap_or_default().display();
    for profile in &active {
        let neighbours = FORMATS.map(|(extension, _)| path.with_file_name(format!("{stem}-{profile}.{extension}")));
        for neighbour in neighbours.iter().filter(|neighbour| neighbour.exists()) {
            documents.extend(read_documents(neighbour)?);
        }
    }

    let mut entries = Entries::default();
    for document in documents.iter().filter(|document| is_on_platform(document, variables)) {
        if condition(document).map_or(Ok(true), |condition| holds(condition, &active))? {
            entries.extend(document.iter().cloned());
        }
    }
    if entries.get("spring.config.import").is_some() {
        tracing::warn!("{}: `spring.config.import` is not followed", path.display());
    }
    Ok(entries)
}

/// Before Spring Boot 2.4 the key was `spring.profiles`.
fn condition(document: &Entries) -> Option<&Entry> {
    let condition = document.get("spring.config.activate.on-profile").or_else(|| document.get("spring.profiles"));
    condition.filter(|condition| !condition.value.is_empty())
}

fn is_on_platform(document: &Entries, variables: &Variables) -> bool {
    let platform = if variables.get("KUBERNETES_SERVICE_HOST").is_some() { "kubernetes" } else { "none" };
    document.get(ON_PLATFORM).is_none_or(|wanted| wanted.value.eq_ignore_ascii_case(platform))
}

fn holds(condition: &Entry, active: &[String]) -> Result<bool, ConfigError> {
    if condition.value.contains(['(', ')']) {
        let problem = "expected profile names joined by `!`, `&`, `|` or commas, without parentheses";
        return Err(condition.blame(ConfigError::new(problem)));
    }
    let is_active = |name: &str| active.iter().any(|profile| profile == name.trim());
    let term_holds =
        |term: &str| term.trim().strip_prefix('!').map_or_else(|| is_active(term), |name| !is_active(name));
    Ok(condition.value.split([',', '|']).any(|all| all.split('&').all(term_holds)))
}

/// In order of rising precedence, each followed by the members of its group.
fn active_profiles(scope: Scope<'_>) -> Result<Vec<String>, ConfigError> {
    let mut pending = [names(scope, "include")?, names(scope, "active")?].concat();
    if pending.is_empty() {
        pending = names(scope, "default")?;
    }
    if pending.is_empty() {
        pending.push("default".to_owned());
    }
    pending.reverse();
    let mut active = Vec::new();
    while let Some(profile) = pending.pop() {
        if active.len() > MOST_PROFILES {
            return Err(
                ConfigError::new(format!("expected at most {MOST_PROFILES} profiles")).at("spring.profiles", None)
            );
        }
        if !active.contains(&profile) {
            pending.extend(names(scope, &format!("group.{profile}"))?.into_iter().rev());
            active.push(profile);
        }
    }
    Ok(active)
}

fn names(scope: Scope<'_>, key: &str) -> Result<Vec<String>, ConfigError> {
    let key = format!("spring.profiles.{key}");
    let variable = scope.variables.get(&key).filter(|variable| !variable.value.is_empty());
    let Some(entry) = variable.or_else(|| scope.files.get(&key)) else { return Ok(Vec::new()) };
    // A profile becomes part of a file name, so it must not be a path.
    let checked = |name: &str| {
        if name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c)) {
            return Ok(name.to_owned());
        }
        Err(entry.blame(values::expected("profile names of letters, digits and `-_.+`", name)))
    };
    values::items(&scope.value_of(entry)?).map(checked).collect()
}
