# A whole site for `firesight watch config=site.yaml`. Paths are relative to this file.
model: runs/my-run
out: watch  # events, pictures, marks and drawn zones; a restart goes on in it

# For every camera, unless it says otherwise.
fps: 5
persist: 2

cameras:
  - name: Barn
    source: ${oc.env:BARN}  # rtsp://user:password@192.168.1.20/stream
    class_conf: {smoke: 0.3}  # it is dusty in there
    ignore:
      - [0.7, 0.0, 1.0, 0.25]  # the heat lamp
  - name: Hillside
    source: ${oc.env:HILLSIDE}  # https://192.168.1.21/snapshot.jpg
    verify_tls: false  # its certificate is self-signed
    fps: 2
    persist: 5
    tiles: true  # fires there are far away
    tile_budget: 20
  - name: Workshop
    source: ${oc.env:WORKSHOP}  # 0, for the first webcam
    conf: 0.4
    blind_after: 0  # it is pitch dark at night

notify:
  - ${oc.env:PHONE}  # ntfys://my-secret-topic?priority=max
  - ${oc.env:MAIL}  # mailtos://me:password@example.org
mqtt: ${oc.env:BROKER}  # mqtt://user:password@homeassistant.local/firesight

show: false
token: ${oc.env:TOKEN}  # with host: 0.0.0.0, phones on the network can open the page
