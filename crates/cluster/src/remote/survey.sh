#!/bin/sh
# Describes a host, and changes nothing on it. It must work before Moorline is installed.
# Arguments: the path of the CRI socket; the folder of etcd's data, or nothing; "mesh", or nothing;
# what it last said as "tools", or nothing; then any folders of patches.

pods='etcd kube-apiserver kube-controller-manager kube-scheduler'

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

# What the running containerd is configured with. It may hold passwords, so only parts are passed on.
containerd_settings() {
    process=$(systemctl show --value -p MainPID containerd)
    file=$(tr '\0' ' ' <"/proc/$process/cmdline" | sed -nE 's/.* (--config|-c)[ =]([^ ]+).*/\2/p')
    containerd ${file:+--config "$file"} config dump
}
say_containerd() {
    plugins=$(ctr --address "$1" --connect-timeout 3s --timeout 10s plugins ls) || return
    echo "$plugins" | grep -E '^io.containerd.grpc.v1 +cri .* ok *$' >/dev/null || say containerd-without-cri
    { containerd --version; containerd_settings; } |
        grep -E '^containerd |^ *(\[.*\.runtimes\..*|(default_runtime_name|SystemdCgroup|systemd_cgroup) =.*)$' |
        say_each containerd
}

is_masked() { [ "$(systemctl is-enabled -- "$1")" = masked ]; }
boot_swap() {
    ! is_masked swap.target || return
    awk '$1 !~ /^#/ && $3 == "swap" && $4 !~ /(^|,)noauto(,|$)/ { print $1 }' /etc/fstab | while read -r source; do
        device=$(echo "$source" | sed -E 's#"##g; s#^(PART)?(UUID|LABEL)=#/dev/disk/by-\L&/#; s#=/#/#')
        is_masked "$(systemd-escape --path --suffix=swap "$device")" || echo "$source in /etc/fstab"
    done
    for unit in /etc/systemd/system/*.wants/*.swap /etc/systemd/system/*.requires/*.swap \
        /run/systemd/generator.late/swap.target.wants/*.swap \
        /etc/systemd/system/*.wants/zramswap.service /etc/systemd/system/*.wants/dphys-swapfile.service; do
        [ ! -L "$unit" ] || is_masked "${unit##*/}" || echo "${unit##*/}"
    done
    for file in /etc/systemd/zram-generator.conf /usr/lib/systemd/zram-generator.conf; do
        [ -e $file ] || continue
        if grep -q '^\[zram' $file && ! grep -q '^mount-point' $file && ! is_masked dev-zram0.swap; then echo "zram in $file"; fi
        break
    done
}

say_read_only() {
    for folder; do
        while [ ! -e "$folder" ]; do folder=$(dirname "$folder"); done
        [ -w "$folder" ] || say read-only "$folder"
    done
}

# containerd says where it looks for CNI plugins. For another runtime, any usual folder will do.
plugin_folders() {
    case $1 in
    *containerd*) containerd_settings | grep -E '^ *bin_dirs? =' | grep -o "/[^\"']*" && return ;;
    esac
    echo /opt/cni/bin /usr/lib/cni /usr/libexec/cni
}
say_missing_plugins() {
    for folder; do say plugin-folder "$folder"; done
    for plugin in bridge host-local portmap; do
        for folder; do [ ! -x "$folder/$plugin" ] || continue 2; done
        say missing-plugin $plugin
    done
}

say_system() {
    say system "$(sed -nE 's/^PRETTY_NAME="?([^"]*).*/\1/p' /etc/os-release)"
    if grep -qE '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release && command -v apt-get >/dev/null; then say apt; fi
    [ -e /sys/fs/cgroup/cgroup.controllers ] || say cgroup-v1
    if grep -q 1 /proc/sys/net/ipv4/ip_forward; then say forwards; fi
}

# Asking the programs costs more than the rest, so it is done only when their files have changed.
say_versions() {
    tools=$(stat -Lc %i.%s.%Y "$(command -v kubeadm)" "$(command -v kubelet)" | tr '\n' +)
    say tools "+$tools"
    [ "+$tools" != "$1" ] || return
    say version "kubeadm $(kubeadm version --output short)"
    say version "kubelet $(kubelet --version | cut -d ' ' -f 2)"
}

say_patches() {
    shift 4
    for folder; do
        [ -d "$folder" ] || continue
        say patches "$folder"
        (cd "$folder" && sha256sum -- *) | say_each patch
        for pod in $pods; do
            grep -ohE '[[:alpha:]][[:alnum:]_-]*' "$folder/$pod"* | sort -u | say_each "patched-$pod"
        done
    done
}

survey() {
    echo
    # First, so that nothing below is from before the end of a kubeadm that is not reported.
    lock=/run/moorline-cluster/lock
    if [ -e $lock ] && ! flock --shared --nonblock $lock true; then say busy; fi
    say architecture "$(uname -m)"
    say time "$(date +%s)"
    say_system
    say_versions "$4"
    for program in kubeadm kubelet nft flock sha256sum base64 awk; do
        command -v $program >/dev/null || say missing $program
    done
    [ -d /run/systemd/system ] || say missing systemd
    [ ! -S "$1" ] || say runtime
    if grep -q '^/' /proc/swaps; then say swap; fi
    boot_swap | say_each boot-swap
    say machine-id "$(cat /etc/machine-id)"
    say_read_only /usr/local/bin /usr/local/libexec/moorline /etc/moorline /etc/systemd/system /var/lib/moorline
    awk '/32 host LOCAL/ { print address } { address = $2 }' /proc/net/fib_trie | say_each address
    cat /proc/net/tcp /proc/net/tcp6 | awk '$4 == "0A" { sub(/.*:/, "", $2); print $2 }' | say_each port

    kube=/etc/kubernetes
    if any_exists $kube/kubelet.conf $kube/bootstrap-kubelet.conf $kube/manifests/etcd.yaml \
        $kube/manifests/kube-apiserver.yaml ${2:+"$2/member"}; then
        say traces node
    elif any_exists $kube/admin.conf $kube/pki/ca.crt $kube/pki/ca.key; then
        say traces credentials
    else
        [ ! -S "$1" ] || say_containerd "$1"
        for program in containerd iptables; do
            ! command -v $program >/dev/null || say has $program
        done
        if systemctl cat kubelet.service >/dev/null; then say has kubelet.service; fi
    fi
    # Only before it is set up, so that a wrong guess at the folders cannot hold up a running cluster.
    # shellcheck disable=SC2046 # Each folder is a word.
    [ -z "$3" ] || [ -e /etc/moorline/mesh.yaml ] || say_missing_plugins $(plugin_folders "$1")
    if find /var/log/pods -mindepth 1 -maxdepth 1 ! -name 'kube-system_*' | grep -q .; then say used; fi
    if grep -q kubelet-client-current $kube/kubelet.conf || any_exists /var/log/pods/kube-system_kube-proxy*; then say finalized; fi
    say_file authority $kube/pki/ca.crt
    [ ! -e $kube/pki/ca.key ] || say authority-key
    [ ! -e $kube/pki/encryption.json ] || say encryption-key
    kubelet=/var/lib/kubelet/pki/kubelet-client-current.pem
    [ ! -e $kube/kubelet.conf ] || say kubelet "$(certificates $kubelet)"
    find $kube/pki/*.crt $kube/pki/etcd/*.crt /var/lib/kubelet/pki/kubelet-*-current.pem \
        -exec awk '/BEGIN CERTIFICATE/, /END CERTIFICATE/ { print FILENAME, $0 }' {} + | say_each certificate
    grep -H 'client-certificate-data:' $kube/*.conf | while read -r file _ data; do
        echo "$data" | tr -d "\"'" | base64 -d | sed -n "/BEGIN CERTIFICATE/,/END CERTIFICATE/s#^#${file%:} #p"
    done | say_each certificate
    state=/var/lib/moorline
    for pod in $pods; do
        say_file "manifest-$pod" "$kube/manifests/$pod.yaml"
        say_file "written-$pod" "$state/cluster/written/$pod.yaml"
    done

    if [ -x /usr/local/bin/moorline ]; then
        say program "$(readlink /usr/local/bin/moorline)"
        say program-version "$(/usr/local/bin/moorline version)"
        if [ -n "$3" ] && [ -e $state/mesh-key.json ]; then say key "$(/usr/local/bin/moorline mesh key)"; fi
    fi
    say_file identity /etc/moorline/identity.json
    say_file attempt $state/cluster/attempt.json
    say_file applied $state/cluster/applied.json
    say_patches "$@"
    [ ! -e $state/cluster/changing ] || say changing
    [ ! -e $state/cluster/restart-due ] || say restart-due
    say_file restoring $state/cluster/restore/started
    # The claims, without the signature that makes them a token.
    [ ! -e $state/cluster/token ] || say token "$(cut -s -d . -f 2 $state/cluster/token)"
    sha256sum /etc/moorline/* /etc/systemd/system/moorline-* $state/cluster/started/* \
        /etc/cni/net.d/10-moorline.conflist /etc/sysctl.d/90-moorline.conf | say_each file
    for unit in /etc/systemd/system/*.wants/moorline-*; do
        if [ -e "$unit" ] && systemctl is-active --quiet "${unit##*/}"; then say running "${unit##*/}"; fi
    done
    for unit in /etc/systemd/system/kubeguard-peer-*.service; do
        [ ! -e "$unit" ] || say kubeguard "$(basename "${unit##*/kubeguard-peer-}" .service)"
    done
    say end
}

survey "$@" </dev/null 2>/dev/null
