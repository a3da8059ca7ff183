// Package certificatestest issues certificates for tests.
package certificatestest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/troupe/troupe/internal/certificates"
)

// Authority signs certificates, and keeps their files in its folder.
type Authority struct {
	// File holds its own certificate.
	File string

	folder      string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority makes one in a folder that exists.
func NewAuthority(folder string) (*Authority, error) {
	a := &Authority{folder: folder}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	var err error
	if a.certificate, a.key, err = a.sign(template, time.Now().Add(24*time.Hour)); err != nil {
		return nil, err
	}
	a.File = filepath.Join(folder, "ca.pem")
	return a, writePEM(a.File, "CERTIFICATE", a.certificate.Raw)
}

// Issue writes NAME.pem and NAME.key for a client or a server whose common name is name.
// They are valid on loopback, and for any further hosts.
func (a *Authority) Issue(name string, hosts ...string) (certificates.Files, error) {
	return a.IssueUntil(time.Now().Add(24*time.Hour), name, hosts...)
}

// IssueUntil is Issue with an end, which may be past.
func (a *Authority) IssueUntil(end time.Time, name string, hosts ...string) (certificates.Files, error) {
	files := certificates.Files{Certificate: filepath.Join(a.folder, name+".pem"), Key: filepath.Join(a.folder, name+".key"), Authorities: a.File}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append([]string{"localhost", "127.0.0.1", "::1"}, hosts...) {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificate, key, err := a.sign(template, end)
	if err != nil {
		return files, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	return files, errors.Join(err, writePEM(files.Key, "PRIVATE KEY", encoded), writePEM(files.Certificate, "CERTIFICATE", certificate.Raw))
}

func (a *Authority) sign(template *x509.Certificate, end time.Time) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore, template.NotAfter = end.Add(-48*time.Hour), end
	parent, signer := a.certificate, a.key
	if parent == nil {
		parent, signer = template, key
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.ParseCertificate(signed)
	return certificate, key, err
}

func writePEM(path, kind string, content []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
}
