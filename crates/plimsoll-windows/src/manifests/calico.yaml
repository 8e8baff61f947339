# Calico 3.27 or later, installed by its operator, must be set up as well. Applying this file does not do that.
#
# 1. Have one IP pool, with the encapsulation VXLAN (not VXLANCrossSubnet or IPIP), in the Installation's
#    spec.calicoNetwork.ipPools. Turn BGP off there.
# 2. Keep each node to its own blocks of addresses:
#      kubectl patch ipamconfigurations default --type merge -p '{"spec": {"strictAffinity": true}}'
# 3. Name the API server, as a Windows host cannot reach Service addresses:
#      kubectl -n tigera-operator create configmap kubernetes-services-endpoint \
#        --from-literal=KUBERNETES_SERVICE_HOST={{host}} --from-literal=KUBERNETES_SERVICE_PORT={{port}}
# 4. Turn the Windows dataplane on. SERVICE_CIDR is the serviceSubnet in the ConfigMap kubeadm-config:
#      kubectl patch installation default --type merge \
#        -p '{"spec": {"serviceCIDRs": ["SERVICE_CIDR"], "calicoNetwork": {"windowsDataplane": "HNS"}}}'
# 5. On each Linux node, set net.bridge.bridge-nf-call-iptables=1.
