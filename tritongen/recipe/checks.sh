# What would make a later step fail is checked first. To go on in spite of a check, name it, as in
# TRITONGEN_SKIP="driver disk".
stop() {
  [[ " ${TRITONGEN_SKIP:-} " == *" $1 "* ]] && return
  printf 'error [%s]: %s\n' "$1" "$2" >&2
  exit 1
}

for program in "${programs[@]}"; do
  command -v "$program" >/dev/null || stop programs "$program is not on PATH. Install it."
done

security=$(docker info --format '{{.SecurityOptions}}') ||
  stop docker "Docker does not answer. Start it, and see that this user may use it."
compose=$(docker compose version --short) || stop docker "Docker has no compose plugin. Install it."
if [[ $compose =~ ^v?2\.([0-9]+) ]] && ((BASH_REMATCH[1] < 23)); then
  stop docker "The stack needs Docker Compose 2.23.1 or later, and this is $compose."
fi

drivers=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader) ||
  stop driver "nvidia-smi finds no GPU. Install the NVIDIA driver."
found=0
[[ $drivers =~ ([0-9]{3,})\. ]] && found=${BASH_REMATCH[1]}
((found >= driver)) ||
  stop driver "The image is built for NVIDIA driver $driver or later, and this is $found. \
Upgrade it. Data-centre GPUs may work through CUDA's forward compatibility: to try, set \
TRITONGEN_SKIP=driver."
found=$(grep -c . <<<"$drivers") || true
((found >= gpus)) || stop gpus "This recipe is for $gpus GPUs, and the machine has $found."
found=$(nvidia-smi --query-gpu=memory.total --format=csv,noheader,nounits --id=0) || true
if [[ $found =~ ^[0-9]+$ ]] && ((found < gpu_mib)); then
  stop gpus "This recipe needs about $gpu_mib MiB on each GPU, and the first has $found."
fi

to_pull_gib=0
if ! docker image inspect "$image" >/dev/null 2>&1; then
  ((image_gib)) || stop image "NVIDIA has no image with this release. Make one, and tag it $image."
  to_pull_gib=$image_gib
fi

filesystem() { df -Pk "$1" 2>/dev/null | awk 'NR == 2 { print $1 }'; }
need_gib() {
  local free
  free=$(df -Pk "$1" | awk 'NR == 2 { print int($4 / 1048576) }')
  ((free >= $2)) || stop disk "About $2 GiB are needed in $1, which has $free free."
}
# What an earlier run of this script wrote will be reused or replaced.
written_gib=$({ du -sk "${outputs[@]}" 2>/dev/null || true; } |
  awk '{ sum += $1 } END { print int(sum / 1048576) }')
disk_gib=$((disk_gib - written_gib))
images=$(docker info --format '{{.DockerRootDir}}') || true
if [[ $(filesystem "$images") == "$(filesystem .)" ]]; then
  disk_gib=$((disk_gib + to_pull_gib))
elif [[ -d $images ]]; then
  need_gib "$images" "$to_pull_gib"
fi
need_gib "$PWD" "$disk_gib"

# What the image writes belongs to you. Under rootless Docker, its root is you already.
user="$(id -u):$(id -g)"
[[ $security != *rootless* ]] || user=0:0
