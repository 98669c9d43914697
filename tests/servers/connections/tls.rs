//! Each `sslmode`, and each kind of certificate.

use std::fs;

use remand_tests::Finished;

use super::beside_psql::Bench;

const TLS: &str = "ann TLSv1.3";
const UNTRUSTED: [&str; 2] = ["certificate verify failed", "from no trusted authority"];
const MISNAMED: [&str; 2] = ["does not match host name", "not valid for name"];
const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
const NAMED: &str = "subjectAltName=DNS:localhost";

impl Bench {
    fn openssl(&self, arguments: &str) {
        Finished::of(self.project.program("openssl").args(arguments.split_whitespace())).exits(0);
    }

    /// Makes `NAME.crt` and `NAME.key`, as PostgreSQL's manual does: the certificate signs itself,
    /// and is marked as an authority.
    fn self_signed(&self, name: &str, common_name: &str) {
        self.openssl(&format!(
            "req -new -x509 -days 2 -nodes -text -out {name}.crt -keyout {name}.key \
             -subj /CN={common_name}"
        ));
    }

    /// As in the manual too. With no extensions, OpenSSL before 3.2 makes it of version 1.
    fn issue(&self, name: &str, common_name: &str, issuer: &str, extensions: &str) {
        self.request(name, common_name, "ec -pkeyopt ec_paramgen_curve:P-256");
        self.sign(name, issuer, extensions, 2);
    }

    fn request(&self, name: &str, common_name: &str, key: &str) {
        self.openssl(&format!(
            "req -new -nodes -newkey {key} -out {name}.csr -keyout {name}.key -subj /CN={common_name}"
        ));
    }

    fn sign(&self, name: &str, issuer: &str, extensions: &str, days: i32) {
        self.project.write("extensions", extensions);
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.openssl(&format!(
            "x509 -req -in {name}.csr -text -days {days} -CA {issuer}.crt -CAkey {issuer}.key \
             -CAcreateserial -out {name}.crt {extensions}"
        ));
    }

    /// The server presents these certificates, of which the first is its own.
    fn serve(&self, chain: &[&str]) {
        let read = |name: &str, end: &str| self.project.read(&format!("{name}.{end}"));
        let certificates: String = chain.iter().map(|name| read(name, "crt")).collect();
        self.server.add_file("data/server.crt", certificates.as_bytes());
        self.server.add_file("data/server.key", read(chain[0], "key").as_bytes());
        self.server.sql("ALTER SYSTEM SET ssl = on");
        self.server.reload();
    }

    #[track_caller]
    fn both_distrust(&self, case: &str, [psql_says, we_say]: [&str; 2]) {
        self.both_refuse(case, psql_says, we_say);
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.project.path(from), self.project.path(to)).unwrap();
    }
}

#[test]
fn tls_is_checked_as_sslmode_asks() {
    let rules = [("host", "ann"), ("hostssl", "with_tls"), ("hostnossl", "without_tls")];
    let bench = Bench::new(&rules.map(|(kind, role)| (kind, role, "trust")));
    bench.both_connect("user=ann", "ann plain");
    for case in [
        "user=ann sslmode = require",
        "user=ann\tsslmode='require'",
        "postgres://ann@localhost?ssl%6dode=require",
        "postgres://ann@localhost?ssl=true",
        "user=ann requiressl=1",
        "PGREQUIRESSL=1; user=ann",
    ] {
        bench.both_refuse(case, "does not support SSL", "TLS failed: the server does not offer it");
    }

    bench.self_signed("root", "root");
    bench.self_signed("other", "other");
    bench.issue("server", "server", "root", NAMED);
    bench.serve(&["server"]);
    for (mode, either, with_tls, without_tls) in [
        ("disable", "plain", false, true),
        ("allow", "plain", true, true),
        ("prefer", "TLSv1.3", true, true),
        ("require", "TLSv1.3", true, false),
    ] {
        bench.both_connect(&format!("user=ann sslmode={mode}"), &format!("ann {either}"));
        for (role, connects, how) in
            [("with_tls", with_tls, "TLSv1.3"), ("without_tls", without_tls, "plain")]
        {
            let case = format!("user={role} sslmode={mode}");
            match connects {
                true => bench.both_connect(&case, &format!("{role} {how}")),
                false => bench.both_refuse(&case, "no pg_hba.conf entry", "no pg_hba.conf entry"),
            }
        }
    }

    let (trusting, mistrusting) =
        ("user=ann sslrootcert=root.crt", "user=ann sslrootcert=other.crt");
    for mode in ["require", "verify-ca", "verify-full"] {
        bench.both_connect(&format!("{trusting} sslmode={mode}"), TLS);
        bench.both_distrust(&format!("{mistrusting} sslmode={mode}"), UNTRUSTED);
    }
    bench.both_connect(mistrusting, "ann plain");
    bench.remand("check", mistrusting).says("connected without TLS");
    bench.both_connect(&format!("{trusting} sslmode=verify-ca host=127.0.0.1"), TLS);
    let full = format!("{trusting} sslmode=verify-full");
    bench.both_distrust(&format!("{full} host=127.0.0.1"), MISNAMED);
    bench.both_connect(&format!("{full} hostaddr=127.0.0.1 sslsni=0"), TLS);
    bench.both_distrust(&format!("{full} hostaddr=127.0.0.1 host=db.invalid"), MISNAMED);
    bench.both_refuse(&format!("{full} hostaddr=127.0.0.1 host=''"), "host name must", "no host");
    bench.both_connect("user=ann sslmode=require hostaddr=127.0.0.1 host=''", TLS);
    bench.only_psql_connects("user=ann sslmode=require sslrootcert=absent", "sslrootcert");

    bench.both_connect("user=ann ssl_max_protocol_version=TLSv1.2", "ann TLSv1.2");
    bench.both_refuse("ssl_max_protocol_version=TLSv1.1", "version range", "ssl_max_protocol");
    bench.server.sql("ALTER SYSTEM SET ssl_max_protocol_version = 'TLSv1.2'");
    bench.server.reload();
    let newest = "user=ann sslmode=require ssl_min_protocol_version=TLSv1.3";
    bench.both_refuse(newest, "protocol version", "ProtocolVersion");
    bench.we_refuse("user=ann sslnegotiation=direct", "sslnegotiation=direct");
}

#[test]
fn the_systems_roots_count_only_where_the_name_is_checked() {
    let bench = Bench::new(&[("host", "ann", "trust")]);
    bench.self_signed("root", "root");
    bench.self_signed("other", "other");
    bench.issue("server", "server", "root", NAMED);
    bench.serve(&["server"]);
    let public = "SSL_CERT_FILE=root.crt; user=ann";
    bench.both_refuse(&format!("{public} sslmode=verify-ca"), "root.crt", "no root certificate");
    bench.we_refuse(&format!("{public} sslmode=verify-ca sslrootcert=system"), "verify-full");
    bench.we_connect(&format!("{public} sslmode=verify-full"), TLS);
    bench.we_connect(&format!("{public} sslrootcert=system"), TLS);
    bench.we_refuse(&format!("{public} sslrootcert=system host=127.0.0.1"), MISNAMED[1]);
    bench.we_refuse(&format!("{public} sslrootcert=system sslcrl=x"), "sets sslcrl");
    bench.we_refuse("SSL_CERT_FILE=other.crt; user=ann sslmode=verify-full", UNTRUSTED[1]);

    bench.copy("root.crt", ".postgresql/root.crt");
    bench.both_connect("user=ann sslmode=verify-ca", TLS);
    bench.copy("other.crt", ".postgresql/root.crt");
    for mode in ["require", "verify-ca", "verify-full"] {
        bench.both_distrust(&format!("{public} sslmode={mode}"), UNTRUSTED);
    }
}

#[test]
fn the_certificates_of_postgresqls_manual_are_taken() {
    let bench = Bench::new(&[("host", "ann", "trust")]);
    let full = "user=ann sslmode=verify-full sslrootcert=root.crt";
    bench.self_signed("root", "root");
    bench.self_signed("own", "localhost");
    bench.self_signed("twin", "localhost");
    bench.serve(&["own"]);
    bench.both_connect(&format!("{full} sslrootcert=own.crt"), TLS);
    bench.both_distrust(&format!("{full} sslrootcert=own.crt host=127.0.0.1"), MISNAMED);
    bench.we_refuse("user=ann sslmode=verify-full", "name its root in sslrootcert");
    bench.both_refuse(&format!("{full} sslrootcert=twin.crt"), UNTRUSTED[0], "signature");

    bench.request("first", "localhost", "rsa:2048");
    bench.sign("first", "root", "", 2);
    bench.issue("middle", "middle", "root", AUTHORITY);
    bench.issue("second", "localhost", "middle", "");
    bench.issue("third", "localhost", "root", "basicConstraints=CA:FALSE");
    for chain in [&["first"][..], &["second", "middle"], &["third"]] {
        bench.serve(chain);
        bench.both_connect("user=ann", TLS);
        bench.both_connect(full, TLS);
        bench.both_connect(&format!("{full} ssl_max_protocol_version=TLSv1.2"), "ann TLSv1.2");
        bench.both_distrust(&format!("{full} host=127.0.0.1"), MISNAMED);
        bench.both_distrust(&format!("{full} sslrootcert=own.crt"), UNTRUSTED);
    }

    bench.issue("both", "127.0.0.1", "root", "subjectAltName=DNS:*.db.invalid");
    bench.serve(&["both"]);
    bench.both_connect(&format!("{full} host=127.0.0.1"), TLS);
    bench.both_connect(&format!("{full} host=a.db.invalid hostaddr=127.0.0.1"), TLS);
    bench.issue("overruled", "localhost", "root", "subjectAltName=DNS:db.invalid");
    bench.serve(&["overruled"]);
    bench.both_distrust(full, MISNAMED);
}

#[test]
fn a_broken_chain_is_refused_whatever_its_certificates_version() {
    let bench = Bench::new(&[("host", "ann", "trust")]);
    let full = "user=ann sslmode=verify-full sslrootcert=root.crt";
    bench.self_signed("root", "root");
    let refused = |chain: &[&str], we_say| {
        bench.serve(chain);
        bench.both_refuse(full, "SSL error", we_say);
    };
    bench.issue("server", "localhost", "root", "");
    bench.sign("server", "root", "", -1);
    refused(&["server"], "has expired");
    bench.sign("server", "root", "extendedKeyUsage=clientAuth", 2);
    refused(&["server"], "InvalidPurpose");
    bench.sign("server", "root", "1.2.3.4=critical,ASN1:NULL", 2);
    refused(&["server"], "UnhandledCriticalExtension");
    bench.self_signed("namesake", "root");
    bench.sign("server", "namesake", "", 2);
    refused(&["server"], "signature");

    bench.issue("middle", "middle", "root", AUTHORITY);
    bench.sign("server", "middle", "", 2);
    refused(&["server"], UNTRUSTED[1]);
    let limited = format!("{AUTHORITY}\nnameConstraints=permitted;DNS:db.invalid");
    for (extensions, days, we_say) in [
        ("", 2, UNTRUSTED[1]),
        ("basicConstraints=CA:FALSE", 2, UNTRUSTED[1]),
        (&format!("{AUTHORITY}\nkeyUsage=digitalSignature"), 2, UNTRUSTED[1]),
        (AUTHORITY, -1, "has expired"),
    ] {
        bench.sign("middle", "root", extensions, days);
        refused(&["server", "middle"], we_say);
    }
    bench.sign("middle", "root", &limited, 2);
    bench.sign("server", "middle", NAMED, 2);
    refused(&["server", "middle"], "limits names");

    bench.sign("middle", "root", &format!("{AUTHORITY},pathlen:0"), 2);
    bench.issue("lower", "lower", "middle", AUTHORITY);
    bench.sign("server", "lower", "", 2);
    refused(&["server", "lower", "middle"], UNTRUSTED[1]);

    bench.request("server", "localhost", "ec -pkeyopt ec_paramgen_curve:P-521");
    bench.sign("server", "root", NAMED, 2);
    bench.serve(&["server"]);
    bench.only_psql_connects(full, "P-256 or P-384");
}

#[test]
fn a_revoked_certificate_is_refused() {
    let bench = Bench::new(&[("host", "ann", "trust")]);
    let trusting = "user=ann sslmode=verify-ca sslrootcert=root.crt";
    bench.self_signed("root", "root");
    bench.self_signed("namesake", "root");
    bench.issue("server", "server", "root", NAMED);
    bench.serve(&["server"]);
    bench.project.write("ca.cnf", "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256");
    bench.project.write("index", "");
    let ca = |name: &str, command: &str| {
        bench.openssl(&format!("ca -config ca.cnf -cert {name}.crt -keyfile {name}.key {command}"));
    };
    ca("root", "-gencrl -crldays 1 -out before.crl");
    ca("namesake", "-gencrl -crldays 1 -out foreign.crl");
    ca("root", "-gencrl -crl_lastupdate 200101000000Z -crl_nextupdate 200102000000Z -out old.crl");
    ca("root", "-revoke server.crt -crl_reason keyCompromise");
    fs::create_dir(bench.project.path("lists")).unwrap();
    ca("root", "-gencrl -crldays 1 -out lists/after.crl");
    bench.openssl("rehash lists");

    bench.both_connect(&format!("{trusting} sslcrl=before.crl"), TLS);
    for (list, we_say) in [
        ("sslcrl=lists/after.crl", "is revoked"),
        ("sslcrldir=lists", "is revoked"),
        ("sslcrl=old.crl", "no current list"),
        ("sslcrl=foreign.crl", "no current list"),
    ] {
        bench.both_refuse(&format!("{trusting} {list}"), "SSL error", we_say);
    }
    bench.only_psql_connects(&format!("{trusting} sslcrl=absent"), "sslcrl that cannot be used");
    bench.copy("lists/after.crl", ".postgresql/root.crl");
    bench.both_refuse(trusting, UNTRUSTED[0], "is revoked");
}

#[test]
fn a_client_logs_in_with_its_certificate_or_binds_its_password_to_the_channel() {
    let rules = [("ann", "cert"), ("bob", "scram-sha-256"), ("cy", "password")];
    let bench = Bench::new(&rules.map(|(role, method)| ("hostssl", role, method)));
    bench.self_signed("root", "root");
    bench.issue("server", "localhost", "root", "");
    bench.issue("ann", "ann", "root", "");
    bench.server.add_file("data/root.crt", bench.project.read("root.crt").as_bytes());
    bench.server.sql("ALTER SYSTEM SET ssl_ca_file = 'root.crt'");
    bench.serve(&["server"]);

    let bound = "password=secret channel_binding=require";
    bench.both_connect(&format!("user=bob {bound}"), "bob TLSv1.3");
    bench.both_refuse(&format!("user=cy {bound}"), "channel binding", "channel binding");

    let named = "user=ann sslmode=require sslcert=ann.crt";
    let missing = "requires a valid client certificate";
    bench.both_refuse("user=ann sslmode=require", missing, missing);
    bench.both_connect(&format!("{named} sslkey=ann.key"), TLS);
    bench.openssl("pkcs8 -topk8 -nocrypt -in ann.key -outform DER -out ann.der");
    bench.both_connect(&format!("{named} sslkey=ann.der"), TLS);
    bench.both_refuse(named, "not private key file", "no sslkey");
    bench.both_refuse(&format!("{named} sslkey=server.key"), "mismatch", "not the key of sslcert");
    bench.openssl("pkey -in ann.key -aes256 -passout pass:secret -out locked.key");
    let locked = format!("{named} sslkey=locked.key sslpassword=secret");
    bench.only_psql_connects(&locked, "sslpassword is not supported");

    bench.copy("ann.crt", ".postgresql/postgresql.crt");
    bench.copy("ann.key", ".postgresql/postgresql.key");
    bench.both_connect("user=ann", TLS);
    bench.we_refuse("user=ann sslcertmode=disable", missing);
    bench.we_refuse("user=ann sslcertmode=require", "sets sslcertmode");
    bench.set_mode(".postgresql/postgresql.key", 0o644);
    bench.we_connect("user=ann", TLS);
}
