//! Templates of statements in which an expression stands several times, as it does in most reports.
//!
//! | Hole | Is |
//! |---|---|
//! | `@j`, `@1`, `@a` and so on | That hole, with one text throughout. It names a column. |
//! | `@@j` | Another such text |
//! | `~j` | The text of `@j`, with no alias before its columns |
//!
//! `j` and `p` have no brackets of their own, so `({@j}) * 2` and `{@j} * 2` differ in nothing else.

pub const REPEATS: &[&str] = &[
    // Select lists, filters and sorts.
    "SELECT ({@j}) * ({@j}), {@j} * {@j}, {@j}, - ({@j}), 1 - ({@j}), 1 - {@j} FROM t x ORDER BY {[id,{@j}{,}id,1{,}id]}",
    "SELECT {@1}, {@1} {=} {@2}, coalesce({@1}, {@2}), {~1} FROM t x WHERE {@1} IS NOT NULL {[,OR {@1} = {@2}]} ORDER BY {@1} {o}, x.id",
    "SELECT id, CASE WHEN {@j} > 2 THEN {@j} WHEN {@b} THEN - ({@j}) ELSE {@@j} END, {@b} FROM t x WHERE {@j} <> 1 OR {@b} ORDER BY 1",
    "SELECT id, CASE {@1} WHEN {@2} THEN {@1} WHEN {@1} THEN {@2} END, nullif({@1}, {@1}), {@1} IN ({@1}, {@2}) FROM t x ORDER BY 1",
    "SELECT id, CASE WHEN {@j} <> 0 THEN 7 / ({@j}) END, CASE WHEN {@j} = 0 THEN 0 ELSE 7 / ({@j}) + 7 % ({@j}) END FROM t x ORDER BY 1",
    "SELECT id FROM t x WHERE {@b} AND {@@b} OR {[,NOT]} {@b} {[AND,OR]} {[{b},{@@b},NOT {@@b}]} ORDER BY id",
    "SELECT id, {@b} {[AND,OR]} {[,NOT]} {@b}, {@b} {=} {@b}, ({@b} OR {@@b}) AND {@b} FROM t x ORDER BY 1",
    "SELECT id, {@1} {=} {@1} FROM t x WHERE {@1} {=} {@1} {[AND,OR]} {@1} {[,NOT]} BETWEEN {@1} AND {@2} ORDER BY 1",
    "SELECT id FROM t x WHERE {x1} {=} {q} {[AND,OR]} {x1} {=} {q} {[AND,OR]} {x1} {[,NOT]} IN ({q}, {q}) ORDER BY {x1} {o}, x.id",
    "SELECT id, {x1} {[,NOT]} IN ({q}, {[{q},NULL]}) {[AND,OR]} {x1} {[,NOT]} IN ({q}, {q}, {[{q},NULL]}) FROM t x ORDER BY 1",
    "SELECT id, {@j} {=} {k} {[AND,OR]} {@j} {=} {k}, {@j} IN ({k}, {k}) {[AND,OR]} {@j} {[,NOT]} IN ({k}, {k}) FROM t x ORDER BY 1",
    "SELECT id, {[NOT ({@p}),({@j}) * 2,2 - ({@j})]} FROM t x ORDER BY {[NOT {@p},{@j} * 2,2 - {@j}]} {o}, x.id {[,LIMIT 6]}",
    "SELECT id FROM t x ORDER BY {@1} {o}, {~1} {o}, {@j} {o}, - ({@j}), x.id {[,LIMIT 4]}",
    "SELECT {@1} AS a, {@1} AS b, {@j} AS g FROM t x ORDER BY {[b,a,{@1}]} {o}, {[g,{@j},x.g]}, x.id {[,LIMIT 7]}",
    "SELECT DISTINCT {@j}, ({@j}) * 2, {@1} AS a, {@1} AS b FROM t x ORDER BY {[{@j},{~j},1]} {o}, {[{@1},4]}",
    "SELECT DISTINCT ON ({@j}{[,{,}{@j}]}) {[{@j}{,},]} id, {@1} FROM t x ORDER BY {@j} {o}, {@1} {o}, x.id",
    "SELECT DISTINCT ON ({[{@j}{,}{@b},2{,}{@j},k{,}1]}) {@j}, {@b} AS k, x.id FROM t x ORDER BY {[{@b},k]} {o}, {@j} {o}, x.id",
    "SELECT a + a, a * b, c, c FROM (SELECT id, {@j} AS a, {@j} AS b, {@1} AS c FROM t x) v WHERE a {=} b {[AND,OR]} b > 1 ORDER BY b {o}, a, id",
    // Groups.
    "SELECT {[{@j},{~j}]}, ({@j}) * ({@j}), {a} FROM t x GROUP BY {[{@j},({@j}),{~j},1,{@j}{,}{@j}]} ORDER BY {[{@j},{~j},1]} {o}",
    "SELECT {@1}, {@1} IS NULL, count({@1}), count(DISTINCT {@1}) FROM t x {[,WHERE {@1} IS NOT NULL]} GROUP BY {@1} {[,HAVING {@1} IS NOT NULL OR count(*) > 1]} ORDER BY {@1} {o}",
    "SELECT ({@j}) * 2 AS a, {@j} * 2 AS b, NOT ({@p}), NOT {@p}, count(*) FROM t x GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4",
    "SELECT {@j} AS {[k,g]}, sum({@j}), avg({@j}), count({@j}), sum(({@j}) * ({@j})) FROM t x GROUP BY {[1,{@j}]} ORDER BY {[1,sum({@j}){,}1]}",
    "SELECT sum(({@j}) * 2), sum({@j} * 2), max(3 - ({@j})), max(3 - {@j}), min(({@j}) & 6), min({@j} & 6) FROM t x {[,GROUP BY g ORDER BY g]}",
    "SELECT count(*) FILTER (WHERE NOT ({@p})), count(*) FILTER (WHERE NOT {@p}), bool_or(({@p}) IS NULL), bool_or({@p} IS NULL) FROM t x",
    "SELECT var_samp({@j}), variance(DISTINCT {@j}), var_samp({@j}) FILTER (WHERE {b}), stddev_samp({@j}), every({@b}), bool_and({@b}) FROM t x",
    "SELECT {@a}, {@a}, {@a} IS NULL, {a} FROM t x GROUP BY {[g,{@j},{x1}]} HAVING {@a} IS NOT NULL OR {@a} = {@a} ORDER BY min(id)",
    "SELECT g, count(*), count(*) * count(*), sum({@j}) - sum({@j}) / count(*) FROM t x GROUP BY g HAVING count(*) {=} 3 OR sum({@j}) > 9 ORDER BY {[count(*),sum({@j}),avg({@j})]} {o}, g",
    "SELECT CASE WHEN {@b} THEN 'a' WHEN {@@b} THEN 'b' END, sum(CASE WHEN {@b} THEN 1 ELSE 0 END) FROM t x GROUP BY CASE WHEN {@b} THEN 'a' WHEN {@@b} THEN 'b' END ORDER BY 1",
    "SELECT {[count,sum,avg,max]}(DISTINCT {@j}), {[count,sum,min]}({[,DISTINCT]} {[{@j},{@@j}]}) FROM t x {[,GROUP BY {@j} ORDER BY {@j},GROUP BY g ORDER BY g]}",
    // PostgreSQL 15 forgets that a constant key is NULL in a set that lacks it. So the first key is no constant, and
    // the sort does not rest on the second.
    "SELECT {@j} + x.g, {@b}, sum({@j} + x.g), grouping({@j} + x.g) FROM t x GROUP BY {[ROLLUP ({@j} + x.g{,}{@b}{,}{@j} + x.g),CUBE ({@j} + x.g{,}{@b}),{@j} + x.g{,}ROLLUP ({@b}{,}{@j} + x.g),ROLLUP (({@j} + x.g{,}{@b})),CUBE (1{,}2),GROUPING SETS (({@j} + x.g){,}({@b}){,}({@j} + x.g){,}())]} {[,HAVING {@j} + x.g > 1,HAVING grouping({@b}) = 1]} ORDER BY 4, grouping({@b}), 1, 2, 3",
    "SELECT DISTINCT count(*), {[max({@j}),count(*) + 1]} FROM t x GROUP BY {[{@j},{x1}]} ORDER BY count(*) {o}, 2",
    "SELECT {x1}, count(*), max(id) FROM t x GROUP BY {x1} ORDER BY count {o}, max",
    "SELECT count, sum(v.max) FROM (SELECT count(*), max({@j}) FROM t x GROUP BY {[g,{@j}]}) v GROUP BY count ORDER BY count",
    "SELECT k, count(*), sum(k) FROM (SELECT {@j} AS k, {@b} AS c FROM t x GROUP BY {@j}, {@b}) v WHERE k {=} 2 OR c GROUP BY k ORDER BY k",
    // Windows.
    "SELECT id, {@w} OVER (PARTITION BY {@j}), {@w} OVER (PARTITION BY {@j}), {@w} OVER (ORDER BY {@j} {o}), {@j} FROM t x ORDER BY 1",
    "SELECT id, sum({@j}) OVER (PARTITION BY {@j}{[,{,}{@j},{,}g]} ORDER BY {@j} {o}, {[{@j},g,id]}), ({@j}) - avg({@j}) OVER () FROM t x ORDER BY 1",
    "SELECT id, rank() OVER (PARTITION BY NOT ({@p}) ORDER BY ({@j}) * 2), rank() OVER (PARTITION BY NOT {@p} ORDER BY {@j} * 2) FROM t x ORDER BY 1",
    "SELECT id, {@1}, lag({@1}) OVER w, {@1} = lag({@1}) OVER w, lead({@1}) OVER w FROM t x WINDOW w AS (ORDER BY {@1} {o}, id) ORDER BY 1",
    "SELECT id, rank() OVER (ORDER BY {@1}), rank() OVER (ORDER BY {@1} DESC), {w} OVER (ORDER BY {@1} DESC) FROM t x ORDER BY rank() OVER (ORDER BY {@1}) {o}, x.id",
    "SELECT {@j}, sum(id), sum(sum(id)) OVER (ORDER BY {@j}), rank() OVER (ORDER BY sum(id) {o}), sum(id) - lag(sum(id)) OVER (ORDER BY {@j}) FROM t x GROUP BY {@j} ORDER BY 1",
    "SELECT g, avg({@j}), max(avg({@j})) OVER (), count(*) * 100 / sum(count(*)) OVER (PARTITION BY g % 2) FROM t x GROUP BY g ORDER BY g",
    "SELECT DISTINCT {@j}, count(*) OVER (PARTITION BY {@j}), {w} OVER (PARTITION BY {@j}) FROM t x ORDER BY 1",
    "SELECT id, k FROM (SELECT id, {@1} AS k, {[rank,dense_rank]}() OVER (PARTITION BY {@j} ORDER BY {@1} {o}) AS place, {@j} AS j FROM t x) v WHERE place {=} 2 {[,AND j > 1,AND k IS NOT NULL]} ORDER BY 1",
    // Joins, sets and subqueries.
    "SELECT x.id, y.id, {@j} FROM t x {[,LEFT,RIGHT,FULL]} JOIN u y ON {@j} = y.g AND {[{@j} = y.id,{@j} = y.g,{@j} > 0,x.g = y.g]} {[,WHERE {@j} IS NULL OR y.g > 1]} ORDER BY 1, 2",
    "SELECT x.id, y.id, {+y}{@j}, {@b} FROM t x {[,LEFT]} JOIN u y ON x.g = y.g AND {@b} OR x.g = y.g AND {@j} > 3 WHERE {@b} IS NOT FALSE ORDER BY {@j}, 1, 2",
    "SELECT x.g, y.g, count(*), sum(x.g + y.g), bool_or({x1} = {y1}) FROM t x, u y WHERE x.g = y.g AND y.g {=} {k} GROUP BY x.g, y.g ORDER BY y.g {o}, x.g",
    "WITH w AS (SELECT {@j} AS k, count(*) AS c FROM t x GROUP BY {@j}) SELECT * FROM w a {[,LEFT,FULL]} JOIN w b ON a.k = b.k + 1 WHERE a.c <= (SELECT max(c) FROM w) ORDER BY 1, 3",
    "SELECT {@1}, {@1}, {[{@j},1]} FROM t x {[UNION,INTERSECT,EXCEPT]} {[,ALL]} SELECT {@1}, {[{@1},{@2}]}, {[{@j},1,2]} FROM t x WHERE {b} ORDER BY 2 {o}, 1, 3 {[,LIMIT 5]}",
    "SELECT id, g, {[n,{@j}]} FROM t x {[UNION,INTERSECT,EXCEPT]} {[,ALL]} SELECT {[g,n]}, {[1,id,{@j}]}, {[id,2]} FROM t x ORDER BY 1, 2, 3",
    "SELECT k, a, count(*) FROM (SELECT 1 AS k, {@j} AS a FROM t x UNION ALL SELECT {[1,2,{@j}]}, {@j} FROM t x WHERE {b}) v {[,WHERE k = 1,WHERE k = a]} GROUP BY k, a ORDER BY k {o}, a",
    "SELECT id, {@V}, {@V} - {@V} FROM t x WHERE {@V} {=} 2 OR {@V} IS NULL ORDER BY {@V} {o}, 1",
    "SELECT id, {@S}, NOT {@S} FROM t x WHERE {@S} {[AND,OR]} {[{b},{@S},NOT {@S}]} ORDER BY 1",
    "SELECT {@V}, {[{@S},{@@V},{@j}]}, count(*), max({@V}) FROM t x GROUP BY {[1,{@V}]}, 2 ORDER BY 1, 2",
    "SELECT id, sum({@V}) OVER (ORDER BY id), rank() OVER (ORDER BY {@V}), rank() OVER (ORDER BY {@@V}) FROM t x ORDER BY 1",
];
