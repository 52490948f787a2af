#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# certificates.sh FOLDER: makes NAME.pem and NAME.key for a private CA, for a
# server at 127.0.0.1 and a client that it signs, and for a stranger.
set -eu
cd "$1"

certify() {
	name=$1
	shift
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
		-subj "/CN=$name" -keyout "$name.key" -out "$name.pem" "$@"
}

certify ca
certify stranger
certify server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1
certify client -CA ca.pem -CAkey ca.key
