apiVersion: moorline.dev/v1alpha1
kind: Mesh
podNetwork: [10.244.0.0/16, "fd00:244::/56"]
meshNetwork: [10.200.0.0/16, "fd00:200::/64"]
mtu: 1380
nodes:
  - name: alpha
    publicKey: "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo="
    endpoint: alpha.example:51821
    listenPort: 51820
    address: [10.200.0.1, "fd00:200::1"]
    podSubnet: [10.244.1.0/24, "fd00:244:0:1::/64"]
    keepalive: 25s
remove:
  - beta
  - {name: gamma, publicKey: "3p7bfXt9wbTTW2HC7OQ1Nz+DQ8hbeGdNrfx+FG+IK08="}
