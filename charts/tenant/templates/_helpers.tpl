{{/* These templates follow src/manager/objects*.c, and tests/charts holds the two together. */}}

{{- define "tenant.name" -}}
{{- $name := .Values.name | default .Release.Name -}}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?$" $name) -}}
  {{- fail (printf "a tenant's name must be at most 56 lower-case letters, digits and inner hyphens, not %q" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Takes (list ROOT NAME) or (list ROOT NAME NAMESPACE). */}}
{{- define "tenant.metadata" -}}
{{- $root := first . -}}
name: {{ index . 1 | quote }}
namespace: {{ ternary (last .) $root.Release.Namespace (eq (len .) 3) | quote }}
labels:
  app.kubernetes.io/name: sublet
  app.kubernetes.io/instance: {{ include "tenant.name" $root | quote }}
  sublet.dev/tenant: {{ include "tenant.name" $root | quote }}
{{- end -}}

{{- define "tenant.ownPod" -}}
{{- dict "sublet.dev/control-plane" (include "tenant.name" .) | toJson -}}
{{- end -}}

{{- define "tenant.retention" -}}
{{- if eq .Values.deletionPolicy "Retain" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end -}}
{{- end -}}

{{/* Only an explicit false lets it go: with --reuse-values an older release has no such key. */}}
{{- define "tenant.hasClaim" -}}
{{- if or (eq (int .Values.replicas) 1) (ne (toString .Values.keepClaim) "false") }}true{{ end -}}
{{- end -}}

{{- define "tenant.subletImage" -}}
{{- .Values.image | default (printf "localhost/sublet:%s" .Chart.AppVersion) -}}
{{- end -}}

{{- define "tenant.user" -}}
{{- $usual := ternary 0 65532 (.Capabilities.APIVersions.Has "security.openshift.io/v1") -}}
{{- ternary $usual .Values.pod.user (kindIs "invalid" .Values.pod.user) | int64 -}}
{{- end -}}

{{- define "tenant.settings" -}}
{{- $settings := omit .Values "name" "keepClaim" "global" "monitoring" -}}
{{- $_ := set $settings "pod" (set (deepCopy .Values.pod) "user" (include "tenant.user" . | int64)) -}}
{{- set $settings "image" (include "tenant.subletImage" .) | toJson -}}
{{- end -}}

{{/* With its patch. The tag of apiServerImage decides, if it is a version. */}}
{{- define "tenant.version" -}}
{{- if not .Values.kubeVersion -}}
  {{- fail (printf "set kubeVersion: to the version that the tenant runs, or for a new tenant to one such as %q" (.Files.Get "files/facts.json" | fromJson).defaultVersion) -}}
{{- end -}}
{{- $known := (.Files.Get "files/facts.json" | fromJson).versions -}}
{{- $tag := .Values.apiServerImage | splitList "@" | first | regexFind ":v?1\\.[0-9]+\\.[0-9]+([-_][^/:]*)?$" -}}
{{- $version := $tag | default .Values.kubeVersion | regexFind "^:?v?1\\.[0-9]+(\\.[0-9]+)?" | trimPrefix ":" | trimPrefix "v" -}}
{{- $oldest := keys $known | sortAlpha | first -}}
{{- if semverCompare (print "<" $oldest) $version -}}
  {{- fail (printf "Kubernetes %q is not supported; use %s or later" $version $oldest) -}}
{{- end -}}
{{- get $known $version | default (semver $version).String -}}
{{- end -}}

{{/* A digest names one image only. */}}
{{- define "tenant.schedulerImage" -}}
{{- $apiServer := .Values.apiServerImage -}}
{{- if or (not (contains "kube-apiserver:" $apiServer)) (contains "@" $apiServer) -}}
  {{- $apiServer = print "registry.k8s.io/kube-apiserver:v" (include "tenant.version" .) -}}
{{- end -}}
{{- .Values.schedulerImage | default (replace "kube-apiserver:" "kube-scheduler:" $apiServer) -}}
{{- end -}}

{{/* Takes (list ROOT IMAGE). The first part of a name is a registry only if it looks like a host. */}}
{{- define "tenant.inRegistry" -}}
{{- $registry := printf "%s/" ((first .).Values.registry | trimSuffix "/") -}}
{{- if or (eq $registry "/") (hasPrefix $registry (last .)) -}}
  {{- last . -}}
{{- else -}}
  {{- $registry }}{{ regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" (last .) "" -}}
{{- end -}}
{{- end -}}

{{- define "tenant.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $expose := .Values.expose -}}
{{- if kindIs "invalid" (dig "isolation" "network" "fence" nil $config) -}}
  {{- $_ := merge $config (dict "isolation" (dict "network" dict)) -}}
  {{- $_ := set $config.isolation.network "fence" .Values.networkPolicy.enabled -}}
{{- end -}}
{{- $shown := dict -}}
{{- $hosts := list $expose.ingress.host (dig "tlsRoute" "host" "" $expose) | compact -}}
{{- if or $expose.url $hosts -}}
  {{- $_ := set $shown "url" ($expose.url | default (print "https://" (first $hosts))) -}}
{{- end -}}
{{- with concat $expose.names $hosts | compact -}}
  {{- $_ := set $shown "names" . -}}
{{- end -}}
{{- if dig "router" "domain" "" $expose }}{{ $_ := set $shown "router" $expose.router }}{{ end -}}
{{- with $shown }}{{ $_ := set $config "expose" . }}{{ end -}}
{{- with .Values.publish.secrets }}{{ $_ := set $config "publish" (dict "secrets" .) }}{{ end -}}
{{- toJson $config -}}
{{- end -}}
