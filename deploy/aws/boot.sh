# shellcheck shell=sh
# What the machine runs, once, as root. machine.tf puts #!/bin/sh and these four values before it.
: "${region:?}" "${bucket:?}" "${run:?}" "${limit_minutes:?}"
set -eu

trap 'shutdown -P now' EXIT # To power off is to terminate.

upload_seconds=120
deadline=$(($(date +%s) + 60 * limit_minutes - upload_seconds))
destination=s3://$bucket/results/$run-$(date -u +%Y%m%dT%H%M%SZ)
export HOME=/root AWS_DEFAULT_REGION="$region" AWS_RETRY_MODE=standard AWS_MAX_ATTEMPTS=10

# Runs a command, and stops it in time to upload the logs.
limited() {
    left=$((deadline - $(date +%s)))
    timeout --verbose --kill-after=20 "$((left > 0 ? left : 1))" "$@"
}

finish() {
    status=$?
    set +e
    echo "boot: ended with status $status"
    echo "$status" >results/status
    exec >&3 2>&3
    tail -n 40 results/boot.log # The console has it if the upload fails.
    # The status comes last, so that whoever sees it finds all the rest.
    aws s3 cp --only-show-errors --recursive --exclude status results "$destination/" &&
        aws s3 cp --only-show-errors results/status "$destination/status"
    shutdown -P now
}

mkdir -p /var/lib/weft/results /usr/src/weft
cd /var/lib/weft
exec 3>&1 >results/boot.log 2>&1
trap finish EXIT
shutdown -P "+$limit_minutes" # This holds if the script hangs or is killed.

limited aws s3 cp --only-show-errors --recursive "s3://$bucket/input/$run/" .
tar -xzf weft.tar.gz --no-same-owner -C /usr/src/weft

# A fresh Ubuntu may be upgrading itself, and would restart cloud-init, with this script, after an installation.
echo 'DPkg::Lock::Timeout "300";' >/etc/apt/apt.conf.d/90weft
export NEEDRESTART_SUSPEND=1
limited /usr/src/weft/scripts/install

python3 tune.py "$destination" "$deadline"
