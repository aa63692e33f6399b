apiVersion: v2
name: greeter
description: A small operator for tests. Its API group is named after the release's namespace.
version: 1.0.0
