name: Plimsoll diff
description: Fails a pull request whose manifests would leave pods Pending, or would block a rollout or a drain.
inputs:
  head:
    description: The manifests after the change, as a file or a directory.
    required: true
  base:
    description: The manifests before the change. What they have and the head lacks is removed.
    default: ""
  cluster:
    description: A snapshot of the cluster. Without one, the cluster of the kubeconfig is read.
    default: ""
  arguments:
    description: Further arguments of `plimsoll diff`, one on each line.
    default: ""
runs:
  using: composite
  steps:
    - name: Judge the change
      shell: bash
      # The inputs reach the script as variables, so that the shell never reads them as code.
      env:
        HEAD_MANIFESTS: ${{ inputs.head }}
        BASE_MANIFESTS: ${{ inputs.base }}
        CLUSTER: ${{ inputs.cluster }}
        MORE_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/examples/gate/action.sh"'
