#!/bin/sh
# Deletes old runs. Each argument is NAMESPACE;FLAGS;KINDS;PER_RESOURCE, with commas within a part.
set -f
failed=0

delete() {
  echo "tkn $*"
  tkn "$@" --namespace="$namespace" --force || failed=1
}

for argument in "$@"; do
  IFS=';' read -r namespace flags kinds per_resource <<END
$(echo "$argument" | tr , ' ')
END
  for kind in $kinds; do
    # shellcheck disable=SC2086 # The flags are several words.
    if [ "$per_resource" != true ]; then
      delete "$kind" delete $flags
    elif names=$(tkn "${kind%run}" list --namespace="$namespace" --output='jsonpath={.items[*].metadata.name}'); then
      for name in $names; do
        delete "$kind" delete "--${kind%run}=$name" $flags
      done
    else
      failed=1
    fi
  done
done
exit "$failed"
