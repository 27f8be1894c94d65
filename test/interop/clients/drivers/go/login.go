package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// A login is for SASL_SSL. The zero one is for plaintext.
type login struct {
	tls            *tls.Config
	user, password string
}

func loginFromVariables() (login, error) {
	l := login{user: os.Getenv("DRIVER_USER"), password: os.Getenv("DRIVER_PASSWORD")}
	if l.user == "" {
		return l, nil
	}
	l.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	authority, err := os.ReadFile(os.Getenv("DRIVER_CA"))
	if err != nil {
		return l, fmt.Errorf("DRIVER_CA: %w", err)
	}
	l.tls.RootCAs.AppendCertsFromPEM(authority)
	return l, nil
}
