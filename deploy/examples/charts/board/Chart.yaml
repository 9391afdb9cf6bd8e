apiVersion: v2
name: board
description: A small web server, with a generated password and a migration
version: 1.0.0
appVersion: "1.27"
