apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
healthzPort: 0
cgroupDriver: cgroupfs
makeIPTablesUtilChains: false
# The images were imported, and could not be pulled again.
imageGCHighThresholdPercent: 100
runtimeRequestTimeout: 10m
