//! Templates of statements. Their holes are those of expressions, and:
//!
//! | Hole | Is |
//! |---|---|
//! | `+y`, `-` | Brings the alias `y` into scope, and takes the latest out |
//! | `x1`, `y2` and so on | A column of that alias, of the kind `1` or `2`. It is the same one throughout. |
//! | `o` | A direction of sorting |
//! | `a` | An aggregate |
//! | `S` | A condition with a subquery |
//! | `V` | A subquery that gives an integer |
//! | `C` | A small integer, in the style of the tests that SQLite publishes |
//! | `R` | A table or a subquery with the columns of one, and with unique IDs |
//! | `*` | A select list of those columns |
//!
//! `t x` and `u y` may become `{R} x` and `{R} y`. A template that needs the table's key says `t AS x`.

/// Each ends in a sort that leaves no ties.
pub const QUERIES: &[&str] = &[
    "SELECT id FROM t x WHERE {b} ORDER BY id",
    // These can skip the planner.
    "SELECT {set} FROM t WHERE {set} = {q}",
    "SELECT {set}, id FROM t WHERE id = {[{k},2.0,2.5,'3',4294967297]} {[,AND {set} = {q}]}",
    "SELECT id FROM t x WHERE {b} AND {b} ORDER BY id",
    "SELECT id, {1}, {b} FROM t x WHERE {b} ORDER BY 2 {o}, 1 {[,LIMIT 3,LIMIT 4 OFFSET 2,FETCH FIRST 2 ROWS ONLY]}",
    "SELECT {x1} FROM t x {[,WHERE {b}]} ORDER BY {x1} {o} {[,LIMIT 2]}",
    "SELECT id FROM t x ORDER BY {x1} {o}, {x2} {o}, id {[,LIMIT 5]}",
    "SELECT DISTINCT {1} FROM t x ORDER BY 1 {o} {[,LIMIT 2]}",
    "SELECT DISTINCT {x1}, {x2} FROM t x ORDER BY 1 {o}, 2 {o}",
    "SELECT DISTINCT g % 2, {x1} FROM t x {[,GROUP BY g{,}{x1}]} ORDER BY g % 2 {o}, 2",
    "SELECT - g * 2 + g, {a} FROM t x GROUP BY g ORDER BY 1 {o}{[,{,}count(*)]}",
    "SELECT sum({V}), sum({V}), count(*) FILTER (WHERE (flag OR g = 1) AND n > 0), count(*) FILTER (WHERE flag OR g = 1 AND n > 0) FROM t x",
    "SELECT k, {[7,count(*) + 1]} FROM generate_series(1, 3) k {[,JOIN t ON t.g = k]} GROUP BY k ORDER BY 2, 1",
    "SELECT 1 FROM t x WHERE {b} HAVING 1 {=} 2",
    "SELECT DISTINCT ON ({x1}) {x1}, id FROM t x ORDER BY {x1} {o}, {x2} {o}, id",
    "SELECT id, {x1}, {x1}, + n, n, 1, 1, CAST(n AS TEXT), (n) FROM t x ORDER BY 1",
    "SELECT {x1}, x.id AS g, * FROM (SELECT * FROM t) x ORDER BY 2",
    "SELECT - id AS id, n + 0.5 AS n FROM t x ORDER BY {[x.id,id,x.n + 0.0,1]} {o}, 1",
    "SELECT {a}, {a}, {a} FROM t x {[,WHERE {b}]}",
    "SELECT {x1}, {a}, {a} FROM t x {[,WHERE {b}]} GROUP BY {x1} {[,HAVING count(*) > 1]} ORDER BY 1 {o} {[,LIMIT 2]}",
    "SELECT {1}, {b}, {a} FROM t x GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT g + 1, sum(n) / count(*), avg(price) * 2 FROM t x GROUP BY g + 1 HAVING avg(small) {=} 1.5 ORDER BY g + 1",
    "SELECT id % 2, {x1}, grouping(id % 2), grouping({x1}), {a} FROM t x GROUP BY {[ROLLUP,CUBE]} (id % 2, {x1}) ORDER BY 3, 4, 1, 2",
    "SELECT id, {[rank,dense_rank]}() OVER (PARTITION BY {[g,{x2}]} ORDER BY {x1} {o}) - 1 FROM t x ORDER BY id",
    "SELECT id, row_number() OVER w / 2, ntile(3) OVER w, percent_rank() OVER w FROM t x WINDOW w AS (ORDER BY {x1} {o}, id) ORDER BY id",
    "SELECT id, {[lag,lead]}({x1}{[,{,}2,{,}1{,}{x1}]}) OVER (w ORDER BY id) FROM t x WINDOW w AS (PARTITION BY g) ORDER BY id",
    "SELECT id, {[first_value,last_value]}({x1}) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING) FROM t x ORDER BY id",
    "SELECT id, {w} OVER ({[,PARTITION BY g]} {[,ORDER BY {x1} {o}]}) FROM t x ORDER BY id",
    "SELECT id, {w} OVER (ORDER BY id ROWS BETWEEN {[2 PRECEDING,CURRENT ROW,UNBOUNDED PRECEDING]} AND {[CURRENT ROW,1 FOLLOWING]}) FROM t x ORDER BY id",
    "SELECT id, {w} OVER (ORDER BY {[g,small,n,big,price,halves]} {o} {[RANGE,GROUPS]} BETWEEN 2 PRECEDING AND 1 FOLLOWING) FROM t x ORDER BY id",
    "SELECT id, count(*) OVER (ORDER BY {[day,moment]} {o} RANGE BETWEEN INTERVAL '{[30 days,12 hours,1 month]}' PRECEDING AND CURRENT ROW) FROM t x ORDER BY id",
    "SELECT x.id, y.id FROM t x {[,LEFT,RIGHT,FULL]} JOIN u y ON {x1} = {y2} {+y}{[,AND {b}]} {[,WHERE {b}]} ORDER BY 1, 2",
    "SELECT x.id, y.id FROM t x {[,LEFT]} JOIN u y ON {+y}{b} {[,WHERE {b}]} ORDER BY 1, 2",
    "SELECT x.id, y.id, z.id FROM t x JOIN u y ON x.g = y.g {+y}LEFT JOIN t z ON {z1} = {y2} {+z}WHERE {b} ORDER BY 1, 2, 3",
    "SELECT g, x.id, y.id FROM t x {[,LEFT,RIGHT,FULL]} JOIN (SELECT g + 1 AS g, id FROM u) y USING (g) {[,WHERE g > 1]} ORDER BY 1, 2, 3",
    "SELECT * FROM (SELECT id AS i, {x1} AS k FROM t x) a NATURAL {[,LEFT,RIGHT,FULL]} JOIN (SELECT id AS j, {y1} AS k FROM u y) b ORDER BY 1, 2, 3",
    "SELECT {x1} FROM t x {[UNION,INTERSECT,EXCEPT]} {[,ALL]} SELECT {y2} FROM u y ORDER BY 1 {o}",
    "SELECT g, {x1} FROM t x {[UNION,INTERSECT,EXCEPT]} {[,ALL]} SELECT g, {x1} FROM u x WHERE {b} ORDER BY 1, 2",
    "SELECT {c1} FROM t x {[UNION,EXCEPT,INTERSECT]} {[,ALL]} SELECT {q} {[UNION,EXCEPT]} {[,ALL]} SELECT NULL ORDER BY 1",
    "SELECT g FROM t {[UNION,EXCEPT]} {[,ALL]} SELECT n FROM u {[INTERSECT,EXCEPT]} {[,ALL]} SELECT price FROM t ORDER BY 1",
    "SELECT id FROM t x WHERE {S} ORDER BY id",
    "SELECT id FROM t x WHERE {S} ORDER BY id",
    "SELECT id FROM t x WHERE {b} {[AND,OR]} {[,NOT]} {S} ORDER BY id",
    "SELECT id, {S}, {S} FROM t x ORDER BY id",
    "SELECT id, {V}, {V} FROM t x {[,WHERE {b}]} ORDER BY 1",
    "SELECT id, CASE WHEN {S} THEN {V} ELSE - id END FROM t x ORDER BY 1",
    "SELECT id FROM t x ORDER BY {[{V},{S}]} {o}, id",
    "SELECT g, sum({V}), count(*) FILTER (WHERE {S}) FROM t x GROUP BY g ORDER BY g",
    "SELECT {[{S},{V}]}, count(*) FROM t x GROUP BY 1 ORDER BY 1",
    "SELECT g, (SELECT count(*) FROM u y WHERE y.g {=} x.g) FROM t x GROUP BY g HAVING count(*) {=} (SELECT count(*) FROM u WHERE u.g {=} x.g) ORDER BY g",
    "SELECT x.id, v.id FROM t x {[,LEFT]} JOIN u v ON x.g = v.g AND {S} ORDER BY 1, 2",
    "SELECT x.id, l.id FROM t x {[,LEFT]} JOIN LATERAL (SELECT y.id FROM u y WHERE {y1} {=} {x2} ORDER BY y.id {o} LIMIT 2) l ON {[true,l.id > x.id]} ORDER BY 1, 2",
    "SELECT x.id, l.total FROM t x, LATERAL (SELECT count(*) + x.g AS total FROM u y WHERE y.g = x.g) l ORDER BY 1",
    "WITH w AS {[,MATERIALIZED]} (SELECT * FROM t x WHERE {b}) SELECT x.id, (SELECT count(*) FROM w y WHERE {y1} {=} {x2}) FROM w x ORDER BY 1",
    "WITH RECURSIVE r (k, total) AS (SELECT 1, {[1,100.00,0.5::FLOAT8]} UNION {[,ALL]} SELECT k + 1, total * {[2,k]} FROM r WHERE k < 6) SELECT * FROM r ORDER BY 1",
    "WITH RECURSIVE r AS (SELECT id, s, free FROM t WHERE id = 1 UNION ALL SELECT t.id, r.s || t.s, r.free * 1.05 FROM r JOIN t ON t.id = r.id + 1 WHERE t.id < 5) SELECT * FROM r ORDER BY 1",
    "SELECT {[,ALL,DISTINCT]} {C} {[,AS col1]}, {C} {[,col1]} FROM t x {[,WHERE NOT {C} {=} {C},WHERE NULL IS NULL]} ORDER BY 1, 2",
    "SELECT - {[SUM,MIN,COUNT]}({[,ALL,DISTINCT]} {C}) * + COUNT(*), + 7 FROM t x {[,GROUP BY g{,}x.g]} {[,HAVING NOT NULL IS NOT NULL]} ORDER BY 1",
    "SELECT id FROM t x ORDER BY {x1} {o}, id LIMIT {[(SELECT count(*) FROM u WHERE flag),'2',2.5,NULL,(SELECT max(g) FROM u) + 1]} {[,OFFSET (SELECT min(id) FROM u)]}",
    "SELECT x.id, (SELECT sum(id) FROM (SELECT id FROM u ORDER BY id LIMIT {[x.g,(SELECT x.g + 1)]}) v) FROM t x ORDER BY 1",
    "SELECT id, generate_series({[1,g,0.5]}, {[g,3,{V} % 4]}{[,{,}2,{,}-1]}), {[0,generate_series(g{,}2)]} FROM t x ORDER BY 1, 2, 3",
    "SELECT g, generate_series(1, count(*)) * 2 FROM t GROUP BY g ORDER BY 1, 2",
    "SELECT x.id, k FROM t x {[,LEFT]} JOIN {[,LATERAL]} generate_series(x.g, 2) k ON {[true,k <> x.id]} ORDER BY 1, 2",
    "SELECT id, (SELECT sum(k) FROM generate_series(1, x.g) k) FROM t x ORDER BY 1",
    "SELECT generate_series FROM generate_series({[DATE,TIMESTAMP,TIMESTAMPTZ]} '2024-01-31', '2024-04-08', '{[1 month,13 days,200 hours]}') ORDER BY 1",
    "SELECT {[x.*,x.id{,}{x1},{x1}{,}x.n + 0.5]}, count(y.id) FROM t AS x LEFT JOIN u y ON {x1} = {y2} GROUP BY x.id {[,HAVING x.flag]} ORDER BY {x2}, x.id",
    "SELECT y.id AS k, {y1}, count(*) FROM t x LEFT JOIN u AS y ON y.id = x.g GROUP BY {[1,k,y.id]} ORDER BY 1",
    "SELECT count(*) FROM t x {[,WHERE {b}]} {[,GROUP BY (),GROUP BY ROLLUP (g)]} HAVING {[(SELECT flag FROM u WHERE id = 1),now() < '2000-01-01',(SELECT false)]} ORDER BY 1",
    "SELECT id, (SELECT count(*) FROM u HAVING x.flag) FROM t x ORDER BY 1",
    "SELECT x.id, y.id FROM t x {[,LEFT,RIGHT]} JOIN u y ON {x1} IS NOT DISTINCT FROM {y2} {[,WHERE x.g = y.g,JOIN t z ON z.g = y.g,CROSS JOIN t z WHERE z.g = x.g]} ORDER BY 1, 2",
    "SELECT x.id, z.id FROM t x JOIN u y ON x.g = y.g JOIN t z ON {z1} IS NOT DISTINCT FROM {y1} ORDER BY 1, 2",
    "SELECT x.id, v.id FROM t x LEFT JOIN u v ON v.id = (SELECT min(y.id) FROM u y WHERE y.g = x.g AND y.id {=} v.id) ORDER BY 1, 2",
    "SELECT DISTINCT ON (1) {x1}, id FROM t x ORDER BY 1 {o}, id",
    "SELECT count(*) FROM (SELECT {[DISTINCT k FROM,k FROM]} (SELECT g * INTERVAL '1 day' + id % 3 * INTERVAL '24 hours' AS k FROM t) v {[,GROUP BY k,GROUP BY ROLLUP (k)]}) w",
    "SELECT count(*) FROM (SELECT g * INTERVAL '1 day' FROM t {[UNION,INTERSECT,EXCEPT]} {[,ALL]} SELECT g * INTERVAL '24 hours' FROM u) v",
    "SELECT id, string_agg(s, '-') OVER w, bit_or(g) OVER w FROM t WINDOW w AS (ORDER BY id ROWS BETWEEN {[2 PRECEDING,1 FOLLOWING]} AND 2 FOLLOWING) ORDER BY id",
    "SELECT DISTINCT ON (2) * FROM t x ORDER BY (2) {o}, id",
    "SELECT id FROM (SELECT id FROM t x ORDER BY {[g,{x1},g{,}{@b}]} {o} FETCH FIRST {[,0,3]} ROWS WITH TIES) v ORDER BY id",
    "SELECT{[, DISTINCT]} {x1} FROM t x ORDER BY 1 {o} {[,OFFSET 2]} FETCH FIRST 2 ROWS WITH TIES",
    "SELECT x.g, count(x.*), count({[y.*,y]}), count(*) FROM t x {[LEFT,FULL]} JOIN u y ON {x1} = {y2} GROUP BY x.g ORDER BY count(y.*), 1",
    "SELECT x.id, count(l.*) OVER (PARTITION BY x.g), l.* FROM t x LEFT JOIN LATERAL (SELECT {y1} FROM u y WHERE y.id = x.g) l ON true ORDER BY 1",
    "SELECT id, (g, {x1}) {=} (SELECT y.g, {y2} FROM u y WHERE {[y.id = x.g,y.id = 3,y.g = x.g ORDER BY y.id LIMIT 1]}) FROM t x ORDER BY id",
    "SELECT g, array_agg({[{i},{s},{b},{D},{t},{y},x.price,x.f,x.tag]} ORDER BY id), array_agg({[{z},{s}]} ORDER BY id)::TEXT FROM t x GROUP BY g ORDER BY g",
    "SELECT * FROM (VALUES ({-}{1}, 1), ({2}, 2), (NULL, 3)) v (a, b) ORDER BY b",
];

pub const RELATIONS: &[&str] = &[
    "SELECT {*} FROM {R} x",
    "SELECT {*} FROM {R} x WHERE {[g = 1,g = id % 4,id > 2,{b} OR id > 6]}",
    "SELECT * FROM {R} x WHERE {S} OR id % 2 = 0",
    "SELECT DISTINCT * FROM {R} x",
    "SELECT DISTINCT ON (id / 2) * FROM {R} x ORDER BY id / 2, {x1} {o}, id",
    "SELECT * FROM {R} x ORDER BY {[g,{x1}]} {o}, id {[,LIMIT 9,OFFSET 3]}",
    "SELECT {*} FROM {R} x WHERE id < 8 UNION {[,ALL,ALL]} SELECT {*} FROM {R} x WHERE id >= 8",
    "SELECT x.* FROM {R} x {[,LEFT]} JOIN u y ON x.id = y.id {[,AND x.g = y.g,WHERE y.g > 0]}",
    "SELECT {*} FROM u y LEFT JOIN {R} x ON x.id = y.id + 3 WHERE x.id IS NOT NULL",
    "SELECT {*} FROM (SELECT *, row_number() OVER (PARTITION BY g ORDER BY {x1} {o}, id) AS place FROM {R} x) x WHERE place <= 3",
    "WITH w AS (SELECT * FROM {R} x) SELECT * FROM w WHERE id - 1 IN (SELECT id FROM w)",
    "SELECT * FROM t GROUP BY id",
];

pub const AGGREGATES: &[&str] = &[
    "count(*)",
    "count({[,DISTINCT]} {1})",
    "count(DISTINCT {c1})",
    "{[sum,avg]}({[,DISTINCT]} {[g,small,n,big,price,wide,free,halves]})",
    "{[sum,avg]}({e}) FILTER (WHERE {b})",
    "{[min,max]}({[{n},{f},{s},{m},{T}]})",
    "{[bool_and,bool_or,every]}({b})",
    "{[min,max]}(g * INTERVAL '20 days' + id % 2 * INTERVAL '1 month')::TEXT",
    "{[bit_and,bit_or]}({i})",
    "string_agg({s}, ',' ORDER BY {c1} {o}, id)",
    "string_agg(s, code ORDER BY {c1} {o}, id)",
    "string_agg(DISTINCT code, '')",
    "{[stddev,var_pop,variance,stddev_pop]}({[,DISTINCT]} {[g,small,halves]}::FLOAT8)",
    "{[stddev,var_pop,variance,stddev_pop]}({[,DISTINCT]} {[g,small,n,big,price]})",
    "{[stddev,stddev_pop]}(wide)",
    "{[sum,avg]}(halves::REAL)",
    "{[regr_avgx,regr_sxx,regr_syy,regr_count]}(g, {[small,halves]})",
    "percentile_disc({[0,0.25,0.5,1]}) WITHIN GROUP (ORDER BY {c1} {o})",
    "mode() WITHIN GROUP (ORDER BY {c1} {o}) {[,FILTER (WHERE {b})]}",
    "percentile_cont(0.3) WITHIN GROUP (ORDER BY {[g,small,price]})",
    "{[sum,avg,min,max]}({[clock - TIME '06:00',moment - TIMESTAMP '2024-01-01 07:00',g * INTERVAL '1 month 1 day 0.1 s']})",
];

pub const WINDOWED: &[&str] = &[
    "count({c1})",
    "{[sum,avg]}({[g,n,big,price,wide,free,halves]})",
    "{[min,max]}({[{n},{f},{s},{m}]})",
    "bool_or(flag)",
    "{[sum,avg]}(clock - TIME '06:00')",
    "{[stddev,variance,var_pop]}({[halves,n,price]})",
    "sum(halves::REAL)",
];

/// `y` and `z` are their own aliases.
pub const CONDITIONS: &[&str] = &[
    "{[,NOT]} EXISTS (SELECT {[1,*,x.id]} FROM u y WHERE {y1} {=} {x2} {+y}{[,AND {b},OR {b}]}{-})",
    "{[,NOT]} EXISTS (SELECT 1 FROM u y WHERE {+y}{b}{-} {[,LIMIT 1,OFFSET 2]})",
    "EXISTS (SELECT y.g FROM u y WHERE {y1} {=} {x2} GROUP BY y.g HAVING count(*) > 1)",
    "EXISTS (SELECT 1 FROM u y WHERE y.g = x.g AND {[,NOT]} EXISTS (SELECT 1 FROM t z WHERE {z1} {=} {[{x2},{y2}]} AND z.id < y.id))",
    "EXISTS (SELECT 1 FROM u y {[,LEFT]} JOIN t z ON z.g = y.g AND {z1} {=} {x2} WHERE z.id {[IS NULL,> y.id]})",
    "{x1} {[,NOT]} IN (SELECT {y2} FROM u y {[,WHERE y.g = x.g,WHERE y.id < x.id,WHERE {+y}{b}{-}]})",
    "{x1} {[,NOT]} IN (SELECT {y2} FROM u y WHERE y.g {=} x.g ORDER BY y.id LIMIT 2)",
    "x.g {[,NOT]} IN (SELECT {[count(*),max(y.g)]} FROM u y WHERE {y1} = {x2})",
    "x.g {[,NOT]} IN (SELECT y.g FROM u y WHERE y.id = x.id UNION SELECT 2)",
    "(x.g, {x1}) {[,NOT]} IN (SELECT y.g, {y2} FROM u y {[,WHERE y.id <> x.id]})",
    "{x1} {=} {[ANY,ALL]} (SELECT {y2} FROM u y {[,WHERE y.g = x.g,WHERE y.id > 99,WHERE y.id < 3]})",
    "{V} {=} {i}",
    "{[,NOT]} EXISTS (SELECT 1 FROM u y WHERE {y1} IS NOT DISTINCT FROM {x2} {[,AND (y.n = x.n OR false)]})",
    "{[x.g IN (VALUES (1){,}(NULL)),(x.g{,}x.id) NOT IN (VALUES (1{,}2){,}(2{,}3))]}",
];

pub const VALUES: &[&str] = &[
    "(SELECT {[count(*),max(y.n),sum(y.g),count(*) + 1,coalesce(min(y.g){,}9)]} FROM u y WHERE {y1} {[=,{=}]} {x2} {+y}{[,AND {b}]}{-})",
    "(SELECT count(*) FROM u y WHERE {+y}{b}{-})",
    "(SELECT {[y.n,y.g + x.g,1]} FROM u y WHERE y.id = {[x.id,x.g,x.id + 1,3]})",
    "(SELECT y.id FROM u y WHERE {y1} {[=,{=}]} {x2} ORDER BY {[y.id,y.g{,}y.id,{y2} {o}{,}y.id DESC]} LIMIT 1 {[,OFFSET 1]})",
    "(SELECT count(*) FROM u y WHERE y.g = x.g {[GROUP BY y.g,HAVING count(*) > 2]})",
    "(SELECT max(k) FROM (SELECT y.id AS k FROM u y WHERE y.g = x.g UNION ALL SELECT x.g) v)",
    "(SELECT count(*) FROM u y WHERE y.id < (SELECT max(z.id) FROM t z WHERE z.g = {[x,y]}.g))",
    "(SELECT x.g + 1)",
];

pub const CORPUS_STYLE: &[&str] = &[
    "{C} {[+,-,*]} {C}",
    "({C})",
    "CAST({C} AS {[INTEGER,DECIMAL]})",
    "{[NULLIF,COALESCE]}({C}, {C})",
    "CASE {C} WHEN {C} THEN {C} {[,ELSE NULL,ELSE {C}]} END",
    "CASE WHEN {[,NOT]} {C} {[,NOT]} {[BETWEEN {C} AND NULL,IN ({C}),IN (NULL{,}{C})]} THEN {C} END",
    "(SELECT count(*) FROM u y WHERE y.g < x.g)",
    "CASE WHEN x.g > (SELECT avg(g) FROM t) THEN x.id * 2 ELSE abs(x.id - 9) END",
];

/// These never fail.
pub const CHANGES: &[&str] = &[
    "UPDATE t x SET {set} = {q} WHERE {[{b},{S}]}",
    "UPDATE t SET {set} = {q} WHERE {[id = {k},{set} = {q}]}",
    "DELETE FROM t WHERE {set} = {q} AND id = {k}",
    "UPDATE t x SET g = {V} % 4 WHERE {b}",
    "UPDATE t x SET (g, s, day) = (SELECT y.g, y.code, y.moment FROM u y WHERE {[y.id = x.g,y.id = 2,y.g {=} x.g ORDER BY y.id {o} LIMIT 1]}) WHERE {b}",
    "UPDATE t x SET small = ({@j}) * ({@j}) % 99, n = {@j}, big = {@j} WHERE {@j} > 1 OR {b}",
    "DELETE FROM t x WHERE {[{b},{S}]} AND id % 5 = {k}",
    "INSERT INTO t SELECT * FROM u x WHERE {b} ON CONFLICT (id) DO UPDATE SET {set} = {q}",
    "INSERT INTO t SELECT * FROM u ON CONFLICT DO NOTHING",
];
