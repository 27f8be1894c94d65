# What `make dist` builds. It publishes nothing.
version: 2
project_name: firn

before:
  hooks:
    - scripts/completions.sh
    - scripts/licenses.sh

builds:
  - main: ./cmd/firn
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    tags: [grpcnotrace]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

# A commit without a tag sorts after the last release, and before the next.
snapshot:
  version_template: "{{ incpatch .Version }}-dev.{{ .CommitTimestamp }}"

archives:
  - files:
      - LICENSE
      - { src: bin/THIRD-PARTY-LICENSES, strip_parent: true }
      - README.md
      - CONTRIBUTING.md
      - docs
      - { src: bin/completions, dst: completions }

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Kafka-protocol broker whose log lives in an S3 bucket
    maintainer: The Firn project
    license: Apache-2.0
    section: database
    dependencies: [passwd]
    recommends: [ca-certificates]
    scripts:
      postinstall: deploy/deb/postinst.sh
      preremove: deploy/deb/prerm.sh
      postremove: deploy/deb/postrm.sh
    contents:
      - { src: deploy/systemd/firn.service, dst: /usr/lib/systemd/system/firn.service, file_info: { mode: 0644 } }
      - { src: deploy/systemd/firn.properties, dst: /etc/firn/firn.properties, type: config, file_info: { mode: 0640 } }
      - { src: deploy/systemd/firn.env, dst: /etc/firn/firn.env, type: config, file_info: { mode: 0600 } }
      - { src: bin/completions/firn.bash, dst: /usr/share/bash-completion/completions/firn }
      - { src: bin/completions/firn.zsh, dst: /usr/share/zsh/vendor-completions/_firn }
      - { src: bin/completions/firn.fish, dst: /usr/share/fish/vendor_completions.d/firn.fish }
      - { src: LICENSE, dst: /usr/share/doc/firn/copyright }
      - { src: bin/THIRD-PARTY-LICENSES, dst: /usr/share/doc/firn/THIRD-PARTY-LICENSES }
      - { src: README.md, dst: /usr/share/doc/firn/README.md }
      - { src: CONTRIBUTING.md, dst: /usr/share/doc/firn/CONTRIBUTING.md }
      - { src: docs, dst: /usr/share/doc/firn/docs, type: tree }

changelog:
  disable: true
release:
  disable: true
