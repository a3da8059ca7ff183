package main

import (
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/certificates"
)

// tlsFlags mean the same to a broker and to a client: who we are, and whom we trust.
func tlsFlags(into *certificates.Files) []cli.Flag {
	return []cli.Flag{
		option(&into.Certificate, "tls-cert", "", someText, "present the certificate in this PEM `FILE`"),
		option(&into.Key, "tls-key", "", someText, "read its key from this PEM `FILE` (default: --tls-cert)"),
		option(&into.Authorities, "tls-ca", "", someText, "trust the authorities in this PEM `FILE`"),
	}
}
