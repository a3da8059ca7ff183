package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/troupe/troupe/internal/certificates"
)

// maxStoreBytes is several times the bundle of all public authorities.
const maxStoreBytes = 4 << 20

var (
	// pemBlock matches where a properties file has joined the lines too, as Java's reader does.
	pemBlock     = regexp.MustCompile(`(-----BEGIN [^-]+-----)([^-]*)(-----END [^-]+-----)`)
	encryptedKey = regexp.MustCompile(`BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: *4,ENCRYPTED`)
	jksMagic     = []byte{0xfe, 0xed, 0xfe, 0xed}
)

// stores reads what the flags have not replaced. A store's content tells its
// type, since keytool writes PKCS12 into files that are named and declared as JKS.
func (p *clientProperties) stores(flags *certificates.Store) (s stores, err error) {
	for _, key := range []string{"ssl.keystore.type", "ssl.truststore.type", "ssl.keystore.password", "ssl.truststore.password", "ssl.key.password"} {
		if _, err := p.get(key); err != nil {
			return s, err
		}
	}
	trust, trustErr := p.get("ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location", "ssl.ca.pem")
	chain, chainErr := p.get("ssl.keystore.location", "ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.certificate.pem")
	key, keyErr := p.get("ssl.keystore.key", "ssl.key.location", "ssl.key.pem")
	if err := cmp.Or(trustErr, chainErr, keyErr); err != nil {
		return s, err
	}
	// To librdkafka, "probe" means the system's authorities.
	if trust.key != "" && trust != (setting{"ssl.ca.location", "probe"}) && !flags.HasAuthorities() {
		if s.authorities, err = p.authorities(trust); err != nil {
			return s, err
		}
	}
	if (chain.key != "" || key.key != "") && !flags.HasCertificate() {
		s.identity, err = p.identity(chain, key)
	}
	return s, err
}

func (p *clientProperties) authorities(trust setting) (*x509.CertPool, error) {
	text, err := p.readStore(trust, "ssl.truststore.password", decodeTrustStore)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, p.errorf("%s holds no certificate", trust.key)
	}
	return pool, nil
}

func (p *clientProperties) identity(chain, key setting) ([]tls.Certificate, error) {
	if chain.key == "" {
		return nil, p.errorf("%s needs its certificate; add ssl.keystore.certificate.chain, or librdkafka's ssl.certificate.location", key.key)
	}
	chainText, err := p.readStore(chain, "ssl.keystore.password", decodeKeyStore)
	if err != nil {
		return nil, err
	}
	keyText := chainText
	if key.key != "" {
		if keyText, err = p.readStore(key, "ssl.keystore.password", decodeKeyStore); err != nil {
			return nil, err
		}
	}
	pair, err := tls.X509KeyPair(chainText, keyText)
	switch {
	case err != nil:
		return nil, p.errorf("%s does not come with the key of its certificate (%w)", chain.key, err)
	case time.Now().After(pair.Leaf.NotAfter):
		return nil, p.errorf("the certificate of %s expired at %s; replace it", chain.key, pair.Leaf.NotAfter.UTC().Format(time.RFC3339))
	}
	return []tls.Certificate{pair}, nil
}

// readStore returns, as PEM, what a setting holds or names the file of.
func (p *clientProperties) readStore(s setting, passwordKey string, decode func(store []byte, password string) ([]byte, error)) ([]byte, error) {
	content, isFile := []byte(s.value), strings.HasSuffix(s.key, ".location")
	if isFile {
		var err error
		if content, err = readStoreFile(s.value); err != nil {
			if pemBlock.MatchString(s.value) {
				return nil, p.errorf("%s takes the path of a file, and not its text", s.key)
			}
			return nil, p.errorf("cannot read %q (%w); check %s", s.value, rootCause(err), s.key)
		}
	}
	switch blocks := pemBlock.FindAllSubmatch(content, -1); {
	case encryptedKey.Match(content):
		return nil, p.errorf("%s has an encrypted key in PEM; decrypt it with \"openssl pkey -in FILE -out client.key\", or use a PKCS12 store", s.key)
	case blocks != nil:
		var text []byte
		for _, block := range blocks {
			text = fmt.Appendf(text, "%s\n%s\n%s\n", block[1], bytes.Join(bytes.Fields(block[2]), nil), block[3])
		}
		return text, nil
	case !isFile:
		return nil, p.errorf("%s is not in PEM; end each of its lines but the last with a backslash", s.key)
	case bytes.HasPrefix(content, jksMagic):
		return nil, p.errorf("%s names a store in Java's old JKS format; convert it with "+
			"\"keytool -importkeystore -srckeystore %s -destkeystore store.p12 -deststoretype PKCS12\"", s.key, s.value)
	}
	text, err := decode(content, strings.TrimSpace(p.values[passwordKey]))
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return nil, p.errorf("%s does not open %q; check it", passwordKey, s.value)
	case err != nil:
		return nil, p.errorf("%q is neither PEM nor a PKCS12 store that suits %s (%.200s); give a PEM file", s.value, s.key, err)
	}
	return text, nil
}

func readStoreFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxStoreBytes+1))
	if len(content) > maxStoreBytes {
		return nil, fmt.Errorf("it is over %d bytes", maxStoreBytes)
	}
	return content, err
}

// decodeTrustStore also takes a key store, which Java allows to be both.
func decodeTrustStore(store []byte, password string) ([]byte, error) {
	trusted, err := pkcs12.DecodeTrustStore(store, password)
	if err != nil {
		if _, own, others, chainErr := pkcs12.DecodeChain(store, password); chainErr == nil {
			return encodeCertificates(append(others, own)), nil
		}
	}
	return encodeCertificates(trusted), err
}

func decodeKeyStore(store []byte, password string) ([]byte, error) {
	key, own, others, err := pkcs12.DecodeChain(store, password)
	if err != nil {
		return nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	text := encodeCertificates(append([]*x509.Certificate{own}, others...))
	return append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})...), err
}

func encodeCertificates(chain []*x509.Certificate) (text []byte) {
	for _, certificate := range chain {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}
