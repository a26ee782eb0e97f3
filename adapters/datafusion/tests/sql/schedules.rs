//! Seeded random schedules of three connections under the default isolation. No committed row may be an orphan.
//!
//! A team has a composite key that is no row ID. A player names a team and a coach, who is another player. The
//! connections also drop and declare the key to the teams, and use savepoints.

use datafusion_overspill::error_kind;
use fastrand::Rng;
use overspill::ErrorKind;

use crate::support::{Client, Fixture};

const REACTIONS: [&str; 5] = ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"];

fn rules(rng: &mut Rng) -> String {
    let [on_delete, on_update] = [(); 2].map(|()| rng.choice(REACTIONS).unwrap());
    format!("ON DELETE {on_delete} ON UPDATE {on_update} {}", rng.choice(["", "INITIALLY DEFERRED"]).unwrap())
}

fn declaration(rng: &mut Rng) -> String {
    format!("ALTER TABLE players ADD CONSTRAINT plays FOREIGN KEY (league, team) REFERENCES teams {}", rules(rng))
}

fn statement(rng: &mut Rng) -> String {
    let (team, other, player, coach) = (rng.u8(..3), rng.u8(..3), rng.u8(..5), rng.u8(..5));
    match rng.u8(..40) {
        0..8 => "BEGIN".to_owned(),
        8..14 => "COMMIT".to_owned(),
        14 => "SAVEPOINT s".to_owned(),
        15 => "ROLLBACK TO s".to_owned(),
        16..20 => format!("INSERT INTO teams VALUES ('a', {team}, 0) ON CONFLICT (league, id) DO UPDATE SET n = n + 1"),
        20 => format!("INSERT INTO teams VALUES ('a', {team}, 0) ON CONFLICT (league, id) DO UPDATE SET id = {other}"),
        21 | 22 => format!("DELETE FROM teams WHERE league = 'a' AND id = {team}"),
        23 => format!("UPDATE teams SET id = (id + 1) % 3 WHERE id <> {team}"),
        24..28 => format!("INSERT INTO players VALUES ({player}, 'a', {team}, NULL)"),
        28 | 29 => format!("INSERT INTO players VALUES ({player}, NULL, NULL, {coach})"),
        30 | 31 => format!("UPDATE players SET coach = {coach} WHERE id = {player}"),
        32 => format!("UPDATE players SET id = {coach}, league = 'a', team = {team} WHERE id = {player}"),
        33..36 => format!("DELETE FROM players WHERE id = {player}"),
        36 if rng.bool() => "TRUNCATE teams CASCADE".to_owned(),
        36 => "ALTER TABLE players DROP CONSTRAINT plays".to_owned(),
        37 => "DELETE FROM players WHERE team NOT IN (SELECT id FROM teams)".to_owned(),
        _ => declaration(rng),
    }
}

/// Says how many references there were to check.
fn check(watcher: &mut Client, history: &[String]) -> usize {
    let is_declared = watcher.schema_script().after_rows.iter().any(|sql| sql.contains("CONSTRAINT plays"));
    let (teams, players) = (watcher.rows("SELECT league, id FROM teams"), watcher.rows("SELECT * FROM players"));
    let members =
        players.iter().map(|row| &row[1..3]).filter(|key| is_declared && key.iter().all(|cell| cell != "NULL"));
    let coaches = players.iter().map(|row| &row[3]).filter(|coach| *coach != "NULL");
    let has_parents = members.clone().all(|key| teams.iter().any(|team| team == key))
        && coaches.clone().all(|coach| players.iter().any(|row| row[0] == *coach));
    assert!(has_parents, "{}\n{teams:?}\n{players:?}", history.join("\n"));
    members.count() + coaches.count()
}

#[test]
fn no_schedule_with_changes_of_schema_leaves_an_orphan() {
    let (mut conflicts, mut references) = (0, 0);
    for seed in crate::differential::seeds(0..4) {
        let (fixture, mut rng) = (Fixture::new(), Rng::with_seed(seed));
        let (mut clients, mut watcher) = ([(); 3].map(|()| fixture.connect()), fixture.connect());
        let mut history = vec![format!(
            "CREATE TABLE teams (league TEXT, id INT, n INT, PRIMARY KEY (league, id));
             CREATE TABLE players (id INT PRIMARY KEY, league TEXT DEFAULT 'a', team INT DEFAULT 0,
                 coach INT DEFAULT 0 REFERENCES players {}); {}",
            rules(&mut rng),
            declaration(&mut rng)
        )];
        watcher.run_all(&history[0]);
        for _ in 0..300 {
            let (client, sql) = (rng.usize(..3), statement(&mut rng));
            let outcome = clients[client].try_run(&sql);
            history.push(format!("{client}: {sql} -> {outcome:?}"));
            match outcome {
                Err(error) => conflicts += u32::from(error_kind(&error) == Some(ErrorKind::Conflict)),
                Ok(_) if crate::support::RUNTIME.block_on(clients[client].connection.is_in_transaction()) => {}
                Ok(_) => references += check(&mut watcher, &history),
            }
        }
        fixture.database().check().unwrap();
    }
    assert!(conflicts > 10 && references > 50, "{conflicts} conflicts, {references} references");
}
