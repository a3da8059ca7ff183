package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"
)

const (
	scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"
	adminJAAS   = "sasl.jaas.config=" + scramModule + ` required username="admin" password="` + secret + `";` + "\n"
)

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// inline is a file's text as the value of a property.
func inline(t *testing.T, path string) string {
	return strings.ReplaceAll(strings.TrimSpace(textOf(t, path)), "\n", " \\\n  ") + "\n"
}

// pkcs12Stores are locked with the secret.
func (g *guarded) pkcs12Stores(t *testing.T) (keys, trust string) {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(textOf(t, g.operator.Certificate)+textOf(t, g.authority.File)), []byte(textOf(t, g.operator.Key)))
	require.NoError(t, err)
	authorities, err := x509.ParseCertificates(pair.Certificate[1])
	require.NoError(t, err)
	keyStore, err := pkcs12.Modern.Encode(pair.PrivateKey, pair.Leaf, authorities, secret)
	require.NoError(t, err)
	trustStore, err := pkcs12.Modern.EncodeTrustStore(authorities, secret)
	require.NoError(t, err)
	return fileOf(t, string(keyStore)), fileOf(t, string(trustStore))
}

func TestAClientPropertiesOfJavaOrLibrdkafkaIsEnoughToConnect(t *testing.T) {
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", "")
	g := startGuarded(t, nil)
	servers := func(flag string) string { return "bootstrap.servers=" + strings.Fields(flag)[1] + "\n" }
	login := servers(g.saslSSL) + "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=" + g.authority.File + "\n"
	mutual := servers(g.ssl) + "security.protocol=SSL\n"
	keyStore, trustStore := g.pkcs12Stores(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(login + adminJAAS)
	require.NoError(t, err)
	feed(t, `a\tb`, "user create backslash"+g.plaintext).succeeds(t)
	output(t, "acl add --principal backslash --cluster --operation describe"+g.plaintext)

	for name, text := range map[string]string{
		"plaintext": "metadata.broker.list = PLAINTEXT://" + strings.Fields(g.plaintext)[1] + ", \nclient.id=mine",
		"SCRAM":     login + "sasl.mechanism=SCRAM-SHA-256\n" + adminJAAS,
		"UTF-16":    wide,
		"PLAIN on several lines of Windows": strings.ReplaceAll(login+"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\n"+
			"  username=admin \\\n  password='"+secret+"' ;  ", "\n", "\r\n"),
		"one PEM file": mutual + "ssl.truststore.location=" + g.authority.File + "\nssl.keystore.type=PEM\nssl.keystore.location=" +
			fileOf(t, textOf(t, g.operator.Key)+textOf(t, g.operator.Certificate)),
		"PEM inline": mutual + "ssl.truststore.certificates=" + inline(t, g.authority.File) +
			"ssl.keystore.certificate.chain=" + inline(t, g.operator.Certificate) + "ssl.keystore.key=" + inline(t, g.operator.Key),
		"PKCS12": mutual + "ssl.truststore.location=" + trustStore + "\nssl.truststore.password=" + secret +
			"\nssl.keystore.location=" + keyStore + "\nssl.keystore.password=" + secret + "\nssl.key.password=" + secret,
		"one PKCS12 store for both": mutual + "ssl.truststore.location=" + keyStore + "\nssl.truststore.password=" + secret +
			"\nssl.keystore.location=" + keyStore + "\nssl.keystore.password=" + secret,
		"librdkafka's login": servers(g.saslSSL) + "security.protocol=sasl_ssl\nssl.ca.location=" + g.authority.File +
			"\nsasl.mechanisms=SCRAM-SHA-512\nsasl.username=backslash\nsasl.password=a\\tb\n",
		"librdkafka's certificate": mutual + "ssl.ca.location=" + g.authority.File +
			"\nssl.certificate.location=" + g.operator.Certificate + "\nssl.key.location=" + g.operator.Key,
	} {
		t.Run(name, func(t *testing.T) {
			list := start(t, "user list --command-config", fileOf(t, text))
			require.Contains(t, list.succeeds(t), "admin")
			require.Empty(t, list.stderr.String())
		})
	}

	t.Run("flags beat the file", func(t *testing.T) {
		stale := fileOf(t, "bootstrap.servers="+vacantAddress(t)+"\nsecurity.protocol=SASL_SSL\nssl.truststore.location=absent.jks\n"+adminJAAS)
		output(t, "user list --command-config "+stale+g.saslSSL+g.trust())
		output(t, "user list --command-config "+stale+g.saslPlaintext+" --tls=false")
		// The file's password is admin's, and is not offered as anybody else's.
		start(t, "user list --user backslash --command-config "+stale+g.saslSSL+g.trust()).fails(t, exitUsage, "needs a password")
	})

	t.Run("what is not used gets a warning", func(t *testing.T) {
		list := start(t, "user list --command-config", fileOf(t, login+adminJAAS+"acks=all\nenable.ssl.certificate.verification=false\n"+secret))
		list.succeeds(t)
		require.Regexp(t, `^troupe: warning: .*: ignoring acks, enable.ssl.certificate.verification, 1 line with no setting's name\n$`, list.stderr.String())
	})

	t.Run("a file that cannot work", func(t *testing.T) {
		const ssl, sasl = "security.protocol=SSL\n", "security.protocol=SASL_PLAINTEXT\n"
		for want, text := range map[string]string{
			"choose from plaintext, sasl_plaintext": "security.protocol=TLS",
			"holds no setting":                      secret,
			"in UTF-8":                              "s\x00e\x00c\x00",
			"Java's properties format":              `sasl.jaas.config=\us3cr3t`,
			"write HOST:PORT":                       "bootstrap.servers=localhost",
			"quotes, and a comment":                 `security.protocol="SSL"`,
			"on the same line":                      "bootstrap.servers=localhost:9092 # ours",
			"no user is named":                      sasl,
			"sasl.mechanism is not valid":           sasl + adminJAAS + "sasl.mechanism=GSSAPI",
			"no Kerberos or OAuth":                  sasl + "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true;",
			"is not one entry":                      sasl + strings.Replace(adminJAAS, ";", "", 1),
			"say different things":                  sasl + adminJAAS + "sasl.password=s3cr3t",
			"sasl.password is not in UTF-8":         sasl + "sasl.username=admin\nsasl.password=s3cr3t\xe9",
			"config provider":                       sasl + "config.providers=file\nsasl.username=admin\nsasl.password=${file:s3cr3t}",
			"check ssl.truststore.location":         ssl + "ssl.truststore.location=absent.pem",
			"keytool -importkeystore":               ssl + "ssl.truststore.location=" + fileOf(t, "\xfe\xed\xfe\xed\x00\x00\x00\x02"),
			"ssl.keystore.password does not open":   ssl + "ssl.keystore.location=" + keyStore + "\nssl.keystore.password=s3cr3t",
			"neither PEM nor a PKCS12":              ssl + "ssl.ca.location=" + g.passwordFile,
			"openssl pkey":                          ssl + "ssl.keystore.location=" + fileOf(t, "-----BEGIN ENCRYPTED PRIVATE KEY-----\ns3cr3t\n"),
			"is not in PEM":                         ssl + "ssl.truststore.certificates=" + textOf(t, g.authority.File),
			"takes the path of a file":              ssl + "ssl.keystore.location=-----BEGIN PRIVATE KEY----- s3cr3t -----END PRIVATE KEY-----",
			"needs its certificate":                 ssl + "ssl.key.location=" + g.operator.Key,
			"the key of its certificate":            ssl + "ssl.certificate.location=" + g.operator.Certificate,
		} {
			start(t, "user list"+g.plaintext+" --command-config", fileOf(t, text)).failsDiscreetly(t, exitFailure, want)
		}
	})
}

func TestOnlyAnEmptyAlgorithmOrNoneWaivesTheHostName(t *testing.T) {
	t.Parallel()
	const key = "ssl.endpoint.identification.algorithm"
	for text, want := range map[string]bool{"": false, key + "=HTTPS": false, key + "=": true, key + " = none": true} {
		file, err := readClientProperties(fileOf(t, text))
		require.NoError(t, err)
		waived, err := file.anyHost()
		require.NoError(t, err)
		require.Equal(t, want, waived, text)
	}
}

func TestAJAASEntryIsReadAsJavaReadsIt(t *testing.T) {
	t.Parallel()
	for options, want := range map[string]string{
		`password="a b;c=d"`:                      "a b;c=d",
		`password = 'say "hi"'`:                   `say "hi"`,
		`password="\"\\\t\101\q"`:                 "\"\\\tAq",
		`password=bare-word.1`:                    "bare-word.1",
		`password="/* kept */"`:                   "/* kept */",
		`password="new" /* password="old" */`:     "new",
		`password="p" serviceName="password='q'"`: "p",
	} {
		got, err := parseJAAS(scramModule + ` REQUIRED username="u" ` + options + ";")
		require.NoError(t, err, options)
		require.Equal(t, login{user: "u", password: want}, got)
	}
	for _, text := range []string{
		scramModule + ` username="u";`, scramModule + ` required password=“p”;`, scramModule + ` required password="p;`,
		scramModule + ` required; ` + scramModule + ` required;`, scramModule + ` required tokenauth="true";`,
	} {
		_, err := parseJAAS(text)
		require.Error(t, err, text)
	}
}

func TestSettingsThatAreIgnoredForWantOfAProtocolSaySo(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"sasl.mechanism=PLAIN":   "ignoring sasl.mechanism; SASL is off, since security.protocol is not SASL_SSL or SASL_PLAINTEXT\n",
		"ssl.ca.location=ca.pem": "ignoring ssl.ca.location; TLS is off, since security.protocol is not SSL or SASL_SSL",
	} {
		list := start(t, "topic list --command-config", fileOf(t, text))
		list.succeeds(t)
		require.Contains(t, list.stderr.String(), want)
	}
}
