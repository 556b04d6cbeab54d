#!/bin/sh
# Describes a host, and changes nothing on it. It must work before Moorline is installed.
# Arguments: the path of the CRI socket; the folder of etcd's data, or nothing; "mesh", or nothing;
# "versions", or nothing.

say() { printf '@moorline %s %s\n' "$1" "$2"; }
say_each() { sed "s/^/@moorline $1 /"; }
encoded() { base64 | tr -d '\n'; }
say_file() { [ ! -e "$2" ] || say "$1" "$(encoded <"$2")"; }
# Some of these files hold a key too, which stays here.
certificates() { sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$@" | encoded; }
any_exists() {
    for path; do [ ! -e "$path" ] || return 0; done
    return 1
}

# containerd says where it looks for CNI plugins. For another runtime, any usual folder will do.
plugin_folders() {
    case $1 in
    *containerd*) containerd config dump | grep -E '^ *bin_dirs? =' | grep -o "/[^\"']*" && return ;;
    esac
    echo /opt/cni/bin /usr/lib/cni /usr/libexec/cni
}
say_missing_plugins() {
    for plugin in bridge host-local portmap; do
        for folder; do [ ! -x "$folder/$plugin" ] || continue 2; done
        say missing "CNI plugin $plugin in $*"
    done
}

survey() {
    echo
    # First, so that nothing below is from before the end of a kubeadm that is not reported.
    lock=/run/moorline-cluster/lock
    if [ -e $lock ] && ! flock --shared --nonblock $lock true; then say busy; fi
    say architecture "$(uname -m)"
    say time "$(date +%s)"
    for program in kubeadm kubelet nft flock sha256sum base64 awk; do
        command -v $program >/dev/null || say missing $program
    done
    [ -d /run/systemd/system ] || say missing systemd
    [ ! -S "$1" ] || say runtime
    if grep -q '^/' /proc/swaps; then say swap; fi
    awk '/32 host LOCAL/ { print address } { address = $2 }' /proc/net/fib_trie | say_each address
    cat /proc/net/tcp /proc/net/tcp6 | awk '$4 == "0A" { sub(/.*:/, "", $2); print $2 }' | say_each port

    kube=/etc/kubernetes
    if any_exists $kube/kubelet.conf $kube/bootstrap-kubelet.conf $kube/manifests/etcd.yaml \
        $kube/manifests/kube-apiserver.yaml ${2:+"$2/member"}; then
        say traces node
    elif any_exists $kube/admin.conf $kube/pki/ca.crt $kube/pki/ca.key; then
        say traces credentials
    elif [ -n "$4" ]; then
        say version "kubeadm $(kubeadm version --output short)"
        say version "kubelet $(kubelet --version | cut -d ' ' -f 2)"
    fi
    # Only before it is set up, so that a wrong guess at the folders cannot hold up a running cluster.
    # shellcheck disable=SC2046 # Each folder is a word.
    [ -z "$3" ] || [ -e /etc/moorline/identity.json ] || say_missing_plugins $(plugin_folders "$1")
    if grep -qx 1 /proc/sys/net/bridge/bridge-nf-call-iptables; then say bridge-filter; fi
    if find /var/log/pods -mindepth 1 -maxdepth 1 ! -name 'kube-system_*' | grep -q .; then say used; fi
    if grep -q kubelet-client-current $kube/kubelet.conf || any_exists /var/log/pods/kube-system_kube-proxy*; then say finalized; fi
    say_file authority $kube/pki/ca.crt
    kubelet=/var/lib/kubelet/pki/kubelet-client-current.pem
    [ ! -e $kube/kubelet.conf ] || say kubelet "$(certificates $kubelet)"
    say certificates "$(certificates $kube/pki/*.crt $kube/pki/etcd/*.crt $kubelet)"
    sed -n 's/.*kube-apiserver.advertise-address.endpoint: *//p' $kube/manifests/kube-apiserver.yaml |
        say_each api

    state=/var/lib/moorline
    if [ -x /usr/local/bin/moorline ]; then
        say program "$(readlink /usr/local/bin/moorline)"
        if [ -n "$3" ] && [ -e $state/mesh-key.json ]; then say key "$(/usr/local/bin/moorline mesh key)"; fi
    fi
    say_file identity /etc/moorline/identity.json
    say_file attempt $state/cluster/attempt.json
    # The claims, without the signature that makes them a token.
    [ ! -e $state/cluster/token ] || say token "$(cut -s -d . -f 2 $state/cluster/token)"
    sha256sum /etc/moorline/* /etc/systemd/system/moorline-* $state/cluster/started/* | say_each file
    for unit in /etc/systemd/system/*.wants/moorline-*; do
        if [ -e "$unit" ] && systemctl is-active --quiet "${unit##*/}"; then say running "${unit##*/}"; fi
    done
    for unit in /etc/systemd/system/kubeguard-peer-*.service; do
        [ ! -e "$unit" ] || say kubeguard "$(basename "${unit##*/kubeguard-peer-}" .service)"
    done
    say end
}

survey "$@" </dev/null 2>/dev/null
