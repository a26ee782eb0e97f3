//! The columns of both tables, and the constants that are tried.

pub struct Column {
    pub name: &'static str,
    pub declared: &'static str,
    /// The letter of its holes in templates.
    pub kind: char,
    /// Between bars.
    pub values: &'static str,
}

const fn column(name: &'static str, declared: &'static str, kind: char, values: &'static str) -> Column {
    Column { name, declared, kind, values }
}

const MOMENTS: &str = "'2024-02-29 23:59:59.999999'|'2024-01-31 12:00:00'|'1969-12-31 23:59:59.5'|'1500-01-01'\
    |'9999-12-31 23:59:59'|'2024-03-10 02:30'|'2024-11-03 01:30'|'2024-03-09T12:00:00Z'|'2024-01-31'|'2000-01-01 00:00:00.4999'";
const INSTANTS: &str = "'2024-02-29 23:59:59.999999+05:30'|'2024-01-31 12:00:00'|'1969-12-31 23:59:59.5Z'|'1500-01-01'\
    |'9999-12-31 00:00:00'|'2024-03-10 02:30'|'2024-11-03 01:30'|'2024-11-03 05:30+00'|'2024-03-09 12:00 Europe/Paris'|'2024-01-31'";

pub const COLUMNS: [Column; 20] = [
    column("g", "INT", 'i', "0|1|2|3"),
    column("small", "SMALLINT", 'i', "0|1|-1|2|7|32767|-32768"),
    column("n", "INT", 'i', "0|1|-1|2|3|-7|100|16777217|2147483647|-2147483648"),
    column("big", "BIGINT", 'i', "0|1|-1|2|3|2147483648|9007199254740993|9223372036854775807|-9223372036854775808"),
    column("price", "DECIMAL(9, 2)", 'd', "0|1|-1|0.1|1.5|2.5|-2.5|8.70|0.005|9999999.99|-9999999.99"),
    column(
        "wide",
        "DECIMAL(38, 10)",
        'd',
        "0|1|0.1|1.5|1e-10|12345678901234567.1234567891|-9999999999999999999999999999.9999999999",
    ),
    column("free", "NUMERIC", 'd', "0|1|-2|0.1|1.50|3.141592653589793238|1e20|-0.000001"),
    column("r", "REAL", 'f', "0|'-0'|1|0.1|1.5|-2.5|16777216|3.4e38|1e-45|'1e-45'|'NaN'|'Infinity'|'-Infinity'"),
    column(
        "f",
        "DOUBLE PRECISION",
        'f',
        "0|'-0'|1|0.1|2.5|-1.5|9007199254740992|1.7e308|1e-200|5e-324|'NaN'|'inf'|'-inf'",
    ),
    // Its sums are exact in any order.
    column("halves", "FLOAT", 'f', "0|'-0'|1|0.5|-2.25|1024|3|'NaN'|'inf'|'-inf'"),
    column(
        "s",
        "TEXT",
        's',
        "''|' '|'a'|'A'|'ab'|'a%b_c'|'a\\b'|'é東'|' 12 '|'1.5'|'it''s longer than a view holds'|'2024-01-31'",
    ),
    column("code", "VARCHAR(3)", 's', "''|'a'|'ab '|'äöü'|'B'|'12'|'abc   '"),
    column("flag", "BOOLEAN", 'b', "true|false|'yes'|'0'"),
    column(
        "day",
        "DATE",
        'D',
        "'2024-01-31'|'2024-02-29'|'1970-01-01'|'1969-12-31'|'0001-01-01'|'9999-12-31'|'2023-1-1'|'2024-03-10'",
    ),
    column("moment", "TIMESTAMP", 't', MOMENTS),
    column("instant", "TIMESTAMPTZ", 'z', INSTANTS),
    column("clock", "TIME", 'T', "'00:00'|'12:00:00'|'23:59:59.999999'|'01:02:03.5'|'9:30 PM'"),
    column(
        "span",
        "INTERVAL",
        'v',
        "'0'|'1 day'|'24 hours'|'1 month'|'30 days'|'40 days'|'-1 day 02:00'|'1 year 0.5 s'|'-00:00:00.000001'",
    ),
    column(
        "tag",
        "UUID",
        'u',
        "'00000000-0000-0000-0000-000000000000'|'0B7E6A52-91C4-4D0F-8A3E-5F21C7D9E4AB'|'0b7e6a5291c44d0f8a3e5f21c7d9e4ab'\
        |'{ffffffff-ffff-ffff-ffff-ffffffffffff}'",
    ),
    column("bytes", "BYTEA", 'y', "''|'\\x00'|'\\x00ff'|'a'|'\\x61'|'\\001\\\\'|'é'"),
];

/// Constants whose type is plain, for each kind.
pub fn constants(kind: char) -> &'static str {
    match kind {
        'i' => {
            "0|1|2|3|7|(-1)|(-3)|100|32768|2147483647|(-2147483648)::INT|2147483648|9007199254740993|9223372036854775807|5::SMALLINT|CAST(NULL AS INT)"
        }
        'd' => {
            "0.0|0.1|0.5|1.5|(-2.5)|1.15|8.70|0.005|1e3|1e-10|9999999.995|2147483647.5|12345678901234567.1234567891|9223372036854775809"
        }
        'f' => {
            "0.1::REAL|0.1::FLOAT8|2.5::FLOAT8|(-0.5)::FLOAT8|1e30::REAL|1e200::FLOAT8|'NaN'::FLOAT8|'-0'::FLOAT8|'inf'::REAL"
        }
        's' => "''::TEXT|'a'::TEXT|'b'::TEXT|'ab'::VARCHAR|'é'::TEXT|'%'::TEXT|' '::TEXT|'12'::TEXT",
        'b' => "true|false|CAST(NULL AS BOOLEAN)",
        'D' => "DATE '2024-01-31'|DATE '2024-03-10'|DATE '1970-01-01'|'2020-12-31'::DATE|DATE '0044-03-15 BC'",
        't' => {
            "TIMESTAMP '2024-01-31'|TIMESTAMP '2024-01-31 12:00'|TIMESTAMP '2024-02-29 00:00:00.5'|TIMESTAMP(0) '2024-01-31 11:59:59.5'"
        }
        'z' => {
            "TIMESTAMPTZ '2024-01-31'|TIMESTAMPTZ '2024-11-03 06:30Z'|TIMESTAMP WITH TIME ZONE '2024-01-31 12:00:00-08'"
        }
        'T' => "TIME '12:00'|TIME '00:00:00.000001'|TIME(0) '01:02:03.5'",
        'v' => {
            "INTERVAL '1 day'|INTERVAL '24 hours'|INTERVAL '30 hours'|INTERVAL '1 month'|INTERVAL '1' YEAR|INTERVAL '-1.5 days'\
            |INTERVAL '1 year 2 mons -3 days 04:05:06.7'|INTERVAL '40 days'|'0.000001 s'::INTERVAL|INTERVAL '2.5 weeks ago'|INTERVAL 'P1Y2MT3M'"
        }
        'u' => "'0b7e6a52-91c4-4d0f-8a3e-5f21c7d9e4ab'::UUID|UUID '80000000-0000-0000-0000-000000000000'",
        'y' => "'\\x00'::BYTEA|'a'::BYTEA|'\\xFF 00'::BYTEA",
        other => panic!("there is no kind {other}"),
    }
}

/// What people write for a value, rightly or not. Each is tried for every type.
pub const ODD_CONSTANTS: &str = "NULL|0|1|2|-1|2.5|-2.5|3.5|0.49999|32767.5|20240131|1700000000|1e300|1e-300|1e39|true|''|' '|'x'|'1'|' 1 '|'+1'\
    |'1.5'|'1e2'|'.5'|'5.'|'1 2'|'1,5'|'--1'|'1e999'|'1e-999'|'99999999999999999999'|'t'|'No'|'on'|'o'|'abcd'|'ab  '|'\\x0'|'\\xzz'|'a\\b'\
    |'2024-02-30'|'2024-13-01'|'0000-01-01'|'2024-01-31 24:00:00'|'2024-01-31 25:00'|'2024-01-31 10:00:60'|'2024-01-31 10:00:00.1234567'\
    |'2024-01-31 10:00 +02'|'2024/01/31'|'12345-01-01'|'2024-01-31 x'|'10:61'|'10:00:00.9999996'|'0b7e6a52-91c4-4d0f-8a3e-5f21c7d9e4a'\
    |DATE '2024-01-31'|TIMESTAMP '2024-01-31 23:59:59.5'|TIMESTAMPTZ '2024-01-31 23:59:59.5Z'|TIME '10:00'|2.5::FLOAT8|3.5::REAL|0.1::REAL|1e19::FLOAT8";

/// For `CAST`, beside the columns' own.
pub const OTHER_TYPES: &str = "DECIMAL(3)|NUMERIC(4, 4)|DECIMAL(50, 3)|FLOAT(24)|FLOAT(25)|VARCHAR(1)|TIMESTAMP(0)|TIMESTAMP(2)|TIMESTAMPTZ(3)|TIME(1)";
