# Every key is optional. After an edit: systemctl restart sickbay-agent

# The least that this node must have.
#hardware:
#  gpus: 8

# A check of your own: exit status 0 is healthy, 1 is a fault.
#scripts:
#  - name: scratch-disk
#    command: [/opt/site/check-scratch, /scratch]
#    action: Inspect

# A cloud's notices of maintenance: aws, gce or azure, and the address of its metadata service.
#maintenance:
#  cloud: aws
#  address: http://metadata.example

# With --standalone: drain this node in Slurm when it turns faulty, and resume it once it has passed these tests.
#slurm:
#  tests:
#    - name: diagnostics
#      command: [dcgmi, diag, --run, "2"]
#  maxOut: 10%

# Or, in place of that: only drain it, and resume it untested when it is clean again.
#hooks:
#  unhealthy: [/usr/lib/sickbay/slurm-drain]
#  healthy: [/usr/lib/sickbay/slurm-resume]
#  settle: 2m
