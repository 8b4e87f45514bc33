{{- /* What values.schema.json cannot say, or cannot say helpfully. */ -}}
{{- with .Values }}
{{- if not .image.repository }}
{{- fail "set image.repository: build the targets cpu and train of deploy/Dockerfile, and push them there as TAG-cpu and TAG-train" }}
{{- end }}
{{- if gt (len (compact (list .catalog.volume .catalog.url .catalog.sample))) 1 }}
{{- fail "give only one of catalog.volume, catalog.url and catalog.sample" }}
{{- end }}
{{- if and (or .jobs.train.schedule .jobs.ingest.schedule .catalog.path) (not (include "lookalike.hasCatalog" $)) }}
{{- fail "catalog.path and the train and ingest schedules need catalog.volume or catalog.url" }}
{{- end }}
{{- if and .storage.s3.secret (not .storage.s3.url) }}
{{- fail "storage.s3.secret needs storage.s3.url" }}
{{- end }}
{{- if and .storage.s3.url .storage.volume.existingClaim }}
{{- fail "give storage.s3.url or storage.volume.existingClaim, not both" }}
{{- end }}
{{- if and (eq .security.mode "mesh") (or .security.tlsSecret .security.clientSecret) }}
{{- fail "with security.mode=mesh the servers use no certificate; leave out security.tlsSecret and security.clientSecret" }}
{{- end }}
{{- if and .security.clientSecret (not .security.tlsSecret) }}
{{- fail "security.clientSecret needs security.tlsSecret, from the same authority" }}
{{- end }}
{{- range $role, $own := pick . "search" "embedding" "clustering" }}
{{- if and $own.autoscaling.enabled (or (not $own.replicas) (gt (int $own.replicas) (int $own.autoscaling.maxReplicas))) }}
{{- fail (printf "%s.replicas is the least that autoscaling keeps; it must be from 1 to %s.autoscaling.maxReplicas" $role $role) }}
{{- end }}
{{- range $key := keys $.Values.settings ($own.settings | default dict) }}
{{- if regexMatch "^(database|redis|host|.*port|processes|drain.seconds|behind.mesh|tls.*|.*keys|models|image.store|snapshots|scratch|home|device)$" $key }}
{{- fail (printf "the chart sets %s itself, so it cannot be among the settings; values.yaml has what decides it" $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
