apiVersion: moorline.dev/v1alpha1
kind: Cluster
name: lab
kubernetesVersion: v1.34.3
podNetwork: 10.244.0.0/16
serviceNetwork: 10.100.0.0/16
meshNetwork: 10.200.0.0/16
mesh: true
apiBindPort: 6441
ssh: {user: operator, port: 2222, configFile: samples/ssh_config}
hosts:
  - {name: cp1, address: 192.0.2.11, role: control-plane}
  - name: w1
    address: 192.0.2.14
    role: worker
    labels: {disk: ssd}
    meshAddress: 10.200.0.14
    criSocket: unix:///run/crio/crio.sock
    ssh: {host: w1.example, user: root}
remove: [old, {name: burnt, dead: true}]
kubeadm:
  - {kind: KubeletConfiguration, maxPods: 50}
