{{/* Fails with every fault of the values at once. Each check prints a line for each fault. */}}
{{- define "firn.check" -}}
{{- $faults := list -}}
{{- range list "pod" "names" "bucket" "security" "etcd" "settings" -}}
{{- range include (print "firn.check." .) $ | splitList "\n" -}}
{{- with trim . }}{{ $faults = append $faults . }}{{ end -}}
{{- end -}}
{{- end -}}
{{- with $faults }}{{ fail (print "\n- " (join "\n- " .)) }}{{ end -}}
{{- end -}}

{{- define "firn.check.pod" -}}
{{- $v := .Values -}}
{{- if not (and $v.image.repository $v.image.tag) }}
  image.repository and image.tag are required; build deploy/Dockerfile, and push it to a registry of yours
{{- else if not (regexMatch `^([-.a-zA-Z0-9]+(:[0-9]+)?/)?[-._/a-z0-9]+:\w[-.\w]*(@sha256:[0-9a-f]{64})?$` (print $v.image.repository ":" $v.image.tag)) }}
  image.repository and image.tag make {{ print $v.image.repository ":" $v.image.tag | quote }}; write them as registry.example/firn and 1.2.3
{{- end }}
{{- if lt (int $v.terminationGracePeriodSeconds) 60 }}
  terminationGracePeriodSeconds is {{ $v.terminationGracePeriodSeconds }}; give 60 or more, since the last upload may not begin for 40 s
{{- end }}
{{- if not (regexMatch `^[1-9][0-9]*(\.[0-9]+)?[MGT]i?$` (toString $v.persistence.size)) }}
  persistence.size is {{ toJson $v.persistence.size }}; write a size such as 100Gi
{{- end }}
{{- range $label, $_ := include "firn.selector" . | fromYaml }}
{{- if hasKey ($v.podLabels | default dict) $label }}
  podLabels has {{ $label }}, by which the chart finds its pods; remove it
{{- end }}
{{- end }}
{{- range $v.extraVolumes }}
{{- if or (eq (toString .name) "data") (hasKey (include "firn.secrets" $ | fromYaml) (toString .name)) }}
  extraVolumes has {{ quote .name }}, which is a volume of the chart's; choose another name
{{- end }}
{{- end }}
{{- $taken := dict }}
{{- range include "firn.env" . | fromYamlArray }}{{ $_ := set $taken .name true }}{{ end }}
{{- range $v.extraEnv }}
{{- if hasKey $taken .name }}
  extraEnv has {{ quote .name }}, which is set already; remove it
{{- else if and (hasPrefix "FIRN_" .name) (ne .name "FIRN_SET") }}
  extraEnv has {{ quote .name }}, and the chart gives Firn its flags; use the chart's own value, or settings
{{- end }}
{{- $_ := set $taken .name true }}
{{- end }}
{{- end -}}

{{- define "firn.check.names" -}}
{{- $v := .Values -}}
{{- /* A pod's revision label, of at most 63 characters, is this name and 11 more. */}}
{{- if not (regexMatch `^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$` (include "firn.name" .)) }}
  {{ include "firn.name" . | quote }} cannot name a StatefulSet and a Service; set fullnameOverride to at most 52 small letters, digits and hyphens, with a letter first
{{- end }}
{{- $names := dict
  "auth.secretName" $v.auth.secretName "tls.secretName" $v.tls.secretName "bucket.secretName" $v.bucket.secretName
  "etcd.caSecretName" $v.etcd.caSecretName "etcd.certSecretName" $v.etcd.certSecretName "etcd.passwordSecretName" $v.etcd.passwordSecretName
  "podMonitor.secretName" $v.podMonitor.secretName "serviceAccount.name" $v.serviceAccount.name "clusterDomain" $v.clusterDomain
  "persistence.storageClass" $v.persistence.storageClass "priorityClassName" $v.priorityClassName }}
{{- /* It is not shown, since it may be the secret itself. */}}
{{- range $key, $name := $names }}
{{- if and $name (not (regexMatch `^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$` $name)) }}
  {{ $key }} is not a name in Kubernetes; use small letters, digits, hyphens and dots
{{- end }}
{{- end }}
{{- end -}}

{{- define "firn.check.bucket" -}}
{{- $bucket := .Values.bucket -}}
{{- $account := .Values.serviceAccount -}}
{{- if not (regexMatch `^s3://[a-z0-9][-.a-z0-9]{1,61}[a-z0-9](/[^\s?#]*)?$` ($bucket.url | default "")) }}
  bucket.url must be s3://NAME or s3://NAME/PREFIX, of a bucket that exists
{{- end }}
{{- if and $bucket.endpoint (not (regexMatch `^https?://[^\s/@]+(/\S*)?$` $bucket.endpoint)) }}
  bucket.endpoint must be http://HOST:PORT or https://HOST:PORT; leave it empty for AWS
{{- end }}
{{- if not (or $bucket.region $bucket.endpoint) }}
  bucket.region is required, such as us-east-1; for a store other than AWS, set bucket.endpoint
{{- else if and (not $bucket.endpoint) (not (regexMatch `^[a-z]+(-[a-z]+)+-[0-9]+$` $bucket.region)) }}
  bucket.region is {{ quote $bucket.region }}; write a region such as us-east-1
{{- end }}
{{- if $account.roleArn }}
{{- if not (regexMatch `^arn:aws[-a-z]*:iam::[0-9]{12}:role/\S+$` $account.roleArn) }}
  serviceAccount.roleArn is {{ quote $account.roleArn }}; write arn:aws:iam::ACCOUNT:role/NAME
{{- end }}
{{- if $bucket.secretName }}
  the keys of bucket.secretName would be used in place of serviceAccount.roleArn; keep one
{{- end }}
{{- end }}
{{- if not $account.create }}
{{- if not $account.name }}
  serviceAccount.create is false; set serviceAccount.name to one that exists
{{- end }}
{{- if or $account.roleArn $account.annotations }}
  serviceAccount.roleArn and annotations need serviceAccount.create; annotate your own service account instead
{{- end }}
{{- end }}
{{- end -}}

{{- define "firn.check.security" -}}
{{- $v := .Values -}}
{{- if and $v.auth.enabled (not $v.auth.secretName) }}
  auth.secretName is required; make it with "kubectl create secret generic firn-admin --from-file=password=FILE", or set auth.enabled=false to let anyone in
{{- end }}
{{- if and $v.tls.enabled (not $v.tls.secretName) }}
  tls.secretName is required; give a Secret with a certificate for {{ include "firn.bootstrapHost" . }} and *.{{ include "firn.brokerDomain" . }}, or set tls.enabled=false
{{- end }}
{{- range $section := list "auth" "tls" }}
{{- with get $v $section }}
{{- if and .secretName (not .enabled) }}
  {{ $section }}.secretName would protect nothing, since {{ $section }}.enabled is false; change one
{{- end }}
{{- end }}
{{- end }}
{{- if and $v.podMonitor.enabled $v.auth.enabled (not $v.podMonitor.secretName) }}
  podMonitor.secretName is required with auth; give a Secret with the username and password of a user who may describe the cluster
{{- end }}
{{- end -}}

{{- define "firn.check.etcd" -}}
{{- $etcd := .Values.etcd -}}
{{- $schemes := dict }}
{{- range $i, $url := $etcd.endpoints }}
{{- if regexMatch `^https?://[^\s/@,]+:[0-9]{1,5}/?$` $url }}
{{- $_ := set $schemes (splitList ":" $url | first) true }}
{{- else }}
  etcd.endpoints[{{ $i }}] must be one http://HOST:PORT or https://HOST:PORT, with no user in it
{{- end }}
{{- end }}
{{- if not $etcd.endpoints }}
{{- if gt (int .Values.replicas) 1 }}
  replicas is {{ .Values.replicas }}, and more than one broker needs etcd; set etcd.endpoints
{{- else if or $etcd.prefix $etcd.caSecretName $etcd.certSecretName $etcd.user }}
  the values under etcd need etcd.endpoints, without which the broker runs alone
{{- end }}
{{- else if and $schemes.http $schemes.https }}
  etcd.endpoints mixes http and https; use one
{{- else if and $schemes.http (or $etcd.caSecretName $etcd.certSecretName) }}
  etcd.caSecretName and etcd.certSecretName need etcd.endpoints with https://
{{- end }}
{{- if ne (empty $etcd.user) (empty $etcd.passwordSecretName) }}
  give both etcd.user and etcd.passwordSecretName, or neither
{{- end }}
{{- end -}}

{{- define "firn.check.settings" -}}
{{- $owned := dict
  `^(listeners|advertised\.listeners|listener\.security\.protocol\.map|inter\.broker\.listener\.name|admin\.address)$` "the chart sets it, by auth and tls"
  `^(node\.id|broker\.id|broker\.rack)$` "each broker takes it from its pod"
  `^log\.dirs?$` "it is the volume of persistence"
  `^(bucket|s3\.endpoint)$` "use the values under bucket"
  `^etcd\.` "use the values under etcd"
  `^default\.replication\.factor$` "use replicationFactor"
  `^ssl\.(certificate|key|keystore)\.location$` "use tls.secretName"
  `^(superuser\.password\.file|authorizer\.class\.name)$` "use the values under auth"
  `(password|passphrase|secret|secret\.key|master\.key|jaas\.config|keystore\.key|certificate\.chain|truststore\.certificates)$` "it is a secret; put it in a Secret, and name that in extraEnv as FIRN_SET" }}
{{- range $name, $value := .Values.settings }}
{{- range $pattern, $advice := $owned }}
{{- if regexMatch $pattern $name }}
  settings may not have {{ quote $name }}: {{ $advice }}
{{- end }}
{{- end }}
{{- if not (regexMatch `^[-._a-zA-Z0-9]+$` $name) }}
  settings has {{ quote $name }}, which is not the name of a setting; write NAME: VALUE
{{- else if kindIs "map" $value }}
  settings has keys under {{ quote $name }}; write each name whole, and after --set escape its dots: 'settings.num\.partitions=6'
{{- else if kindIs "slice" $value }}
  settings has a list for {{ quote $name }}; write one string, with commas
{{- else if and (kindIs "float64" $value) (ge $value 9007199254740992.0) }}
  settings has a number for {{ quote $name }} that Helm would round; put it in quotes
{{- end }}
{{- end }}
{{- end -}}
