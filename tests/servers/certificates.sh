#!/bin/sh
# Makes an authority (ca.pem) and a certificate for loopback (web.pem, web.key) in this folder.
# An argument such as DNS:a.example,DNS:b.example gives it more names.
set -e
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
$new -subj /CN=authority -keyout ca.key -out ca.pem 2>/dev/null
$new -subj /CN=web -keyout web.key -out web.pem -CA ca.pem -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:api.localhost"${1:+,$1}" 2>/dev/null
