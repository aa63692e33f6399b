secrets:
- type: kubernetes.io/dockerconfigjson
  data: {.dockerconfigjson: eyJhdXRocyI6eyJodHRwczovLyouZXhhbXBsZS90ZWFtIjp7ImF1dGgiOiJZVHBpIn19fQ==}
