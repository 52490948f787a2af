# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
name: rxe-flush
description: Software RDMA for your tests, on the runner itself or in virtual machines
inputs:
  mode:
    description: >-
      "driver" builds and loads the driver on the runner, and adds a link.
      "vm" puts rxe-vm on PATH, and its pytest fixture on PYTHONPATH.
    default: driver
  netdev:
    description: In driver mode, the link's interface. By default, that of the default route.
    default: ""
  module-args:
    description: In driver mode, the driver's parameters, such as disk_flush=1.
    default: ""
outputs:
  device:
    description: In driver mode, the RDMA device. Later steps also have it in RXE_DEV.
    value: ${{ steps.set-up.outputs.device }}
  address:
    description: In driver mode, its IP address. Later steps also have it in RXE_ADDRESS.
    value: ${{ steps.set-up.outputs.address }}
runs:
  using: composite
  steps:
    - id: set-up
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh"'
      env:
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_NETDEV: ${{ inputs.netdev }}
        INPUT_MODULE_ARGS: ${{ inputs.module-args }}
