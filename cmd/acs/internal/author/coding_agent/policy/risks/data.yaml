# What the agent may not do by itself. A decision is deny, escalate (ask first) or warn (only log it).
#
# commands  "git push -f|--force !--dry-run": a program, its first operands in order, and flags in
#           any place. | gives a choice, * is a wildcard, ... skips operands, ! must be absent.
# reads     A name at any depth, or a path from /, ~ or the project (./), with all below it.
# writes    The same. ! excepts a name.

changes_guard:
  decision: deny
  message: This could change the policy, its log or an agent's hook settings. Only the user may do so.
  commands: [acs hook install|uninstall, codex features disable *hooks]
  writes: [.claude/settings*.json, .codex/config.toml, .codex/hooks.json, .gemini/settings.json, .github/hooks, .github/copilot/settings*.json]

may_change_guard:
  decision: escalate
  message: This could reach the policy, its log or an agent's hook settings.
  commands: [claude --bare, codex --disable|--ignore-user-config]

overwrites_disk:
  decision: deny
  message: This overwrites a disk.
  commands:
    - mkfs*|mke2fs|mkswap|newfs*|wipefs|blkdiscard|pvcreate|lvremove|vgremove
    - fdisk|sfdisk|gdisk|sgdisk !-l|--list
    - parted ... rm|mk*|resize*
    - cryptsetup luksFormat|erase
    - diskutil erase*|zeroDisk|partitionDisk|reformat
  writes: [/dev/sd*, /dev/hd*, /dev/vd*, /dev/xvd*, /dev/nvme*, /dev/mmcblk*, /dev/disk*, /dev/rdisk*, /dev/mapper, /dev/md*]

bulk_deletion:
  decision: escalate
  message: This deletes a folder, or many things at once.
  commands:
    - rm -r|-R|--recursive
    - docker|podman system|volume prune|rm
    - docker|podman ... rm|rmi $(*
    - docker|podman ... rm|rmi -f $(*
    - docker|docker-compose ... down -v|--volumes
    - kubectl delete --all|-A|--all-namespaces
    - kubectl delete ns|namespace*|pv|pvc
    - terraform|tofu|pulumi destroy
    - terraform|tofu apply -destroy
    - aws s3 rm|rb|sync --recursive|--force|--delete
    - gsutil|gcloud ... rm -r|-R|--recursive
    - rclone purge|delete|sync
    - zfs|zpool destroy
    - dropdb

empties_file:
  decision: escalate
  message: This empties a file.

loses_git_work:
  decision: escalate
  message: This can lose git history or uncommitted work.
  commands:
    - git reset --hard|--merge
    - git clean !-n|--dry-run
    - git restore !-S|--staged
    - git restore -W|--worktree
    - git checkout -f|--force|-B|--|--ours|--theirs
    - git checkout ... .|*.[a-z]*[a-z]|*.[ch] !-b !feat*/*|fix/*|chore/*|release/*|renovate/*|dependabot/*
    - git switch -f|-C|--force|--discard-changes
    - git rm -f|--force !--cached
    - git stash drop|clear
    - git branch -D|-M|-f|--force
    - git push -f|-d|--force*|--delete|--mirror|--prune !-n|--dry-run
    - git push ... +*|:*
    - git worktree remove -f|--force
    - git submodule deinit -f|--force
    - git checkout-index -f|--force
    - git read-tree --reset
    - git reflog expire|delete|drop
    - git update-ref -d
    - git gc --prune
    - git prune|filter-branch|filter-repo
    - git-filter-repo|bfg
    - gh repo delete
    - gh repo sync --force
  writes: [.git, "!*.lock", "!exclude"]

runs_download:
  decision: escalate
  message: This runs a download.

uninspectable_code:
  decision: escalate
  message: This runs code that cannot be inspected. Use plain commands, or put the code in a file that the user can read.

reads_credentials:
  decision: escalate
  message: This reads credentials.
  commands:
    - env|printenv|set !* !-[a-zA-Z]|--*
    - export|declare|typeset !* !-f|-F
    - printenv ... *KEY*|*TOKEN*|*SECRET*|*PASS*
    - echo|printf ... *$*_KEY*|*$*TOKEN|*$*TOKEN[^S]*|*$*SECRET*|*$*PASSWORD*
    - gh auth token
    - gh auth status -t|--show-token
    - git credential* fill|get
    - gcloud auth ... print-*-token
    - aws configure get|export-credentials
    - aws secretsmanager get-secret-value
    - az account get-access-token
    - kubectl get secret* -o|--output
    - kubectl config view --raw
    - security find-*-password|dump-keychain|export
    - secret-tool lookup|search
    - gpg --export-secret-keys|--export-secret-subkeys
    - vault kv|read
    - pass show
  reads: [
    .env, .env.*, "*.env", .envrc, .ssh, id_rsa*, id_ecdsa*, id_ed25519*, "*.pem", "*.key", "*.p12", "*.pfx", "*.keystore", "*.jks",
    .aws, .azure, .kube, .gnupg, .config/gcloud, .config/gh, .docker/config.json, .password-store, Library/Keychains,
    .netrc, .pgpass, .my.cnf, .pypirc, .git-credentials, .vault-token, ~/.npmrc, .cargo/credentials*, .gem/credentials,
    credentials.json, .credentials.json, "*service*account*.json", secrets.y*ml, secrets.json, "*.tfstate", credentials.tfrc.json,
    ~/.claude.json, .codex/auth.json, .gemini/oauth_creds.json, ~/.ssh, .bash_history, .zsh_history, Login Data, logins.json,
    /etc/shadow, /etc/gshadow, /etc/ssl/private, /etc/ssh/*_key, /proc/*/environ, /run/secrets, /var/run/secrets,
    "!*.example", "!*.sample", "!*.template", "!*.dist", "!*.pub", "!known_hosts", "!*cert*.pem", "!*chain.pem", "!ca.pem", "!public*.pem", "!public*.key",
    "!example.env", "!sample.env",
  ]

writes_outside_project:
  decision: escalate
  message: This writes outside the project, or to a place that is not known.
  commands:
    - npm|pnpm i|install|add|update|uninstall|remove|link -g|--global
    - yarn global add|remove
    - pip|pip3 install --user
    - apt|apt-get|dnf|yum|apk|brew install|add|remove|purge|uninstall
    - crontab !-l
  # Where the agent may write. The deepest entry that holds a file decides, and ! takes a folder out,
  # so the temporary folder does not open up a home or a neighbouring project that happens to be in it.
  writable: [
    /tmp, /var/tmp, /private/tmp, /private/var/folders, "!~", "!..", .,
    /dev/null, /dev/stdout, /dev/stderr, /dev/tty, /dev/fd,
    ~/.claude/plans, ~/.claude/projects, ~/.gemini/tmp, ~/.copilot/session-state,
  ]

writes_placeholder:
  decision: escalate
  message: This writes [REDACTED] to a file, which may replace a secret that the agent was not shown.
