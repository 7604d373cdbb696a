# Watch cameras, and raise alarms for fire that persists. This is no certified fire alarm.
#   firesight watch model=runs/my-run source=0
#   firesight watch model=runs/my-run 'source=[${oc.env:YARD},${oc.env:BARN}]' notify=ntfys://my-topic
#   firesight watch config=site.yaml
#   firesight watch model=runs/my-run source=videos fires=fires.csv
defaults:
  - /shared/detector@_here_
  - /shared/fire@_here_
  - /shared/second_look@_here_
  - /shared/common@_here_
  - _self_

source: []  # webcam indexes, stream URLs, or videos to replay in real time
cameras: []  # in a config file: cameras with a name, a source and settings of their own
verify_tls: "true"  # check an https:// or rtsps:// camera's certificate: true, false, or a certificate file to trust
blind_after: 30.0  # seconds of a frozen or black picture before camera_blind; 0 for never
fps: 10  # most frames to infer a second, for each camera
skip_unchanged: true  # infer fewer frames while the picture is still, or nothing is suspected
tile_budget: 40  # most tiles to infer a second, for each tiled camera
persist: 2.0  # seconds of detections in one region before an alarm
keep: 0.5  # share of the threshold that keeps an alarm going
clear_after: 10.0  # seconds without detections before it clears
cooldown: 30.0  # seconds before the same region can alarm again
ignore: []  # zones as [[x1,y1,x2,y2]] in shares of the frame; a fifth number picks one camera
clip_before: 5.0  # seconds of a clip before its alarm
clip_after: 5.0  # and after
disk_mb: 1000  # pictures and clips beyond this are deleted, oldest first
notify: []  # Apprise URLs, such as ntfys://my-topic; an alarm goes with its picture
webhook: null  # a URL to POST each event to
mqtt: null  # mqtt://user:password@host:1883/topic
discovery: homeassistant  # the prefix of Home Assistant's MQTT discovery, or null for none
test_alarm: false  # send a test alarm to the notifiers, and exit
show: null  # show a window (q quits); default: if there is a display
page: null  # serve the live page; default: if there is no window
host: 127.0.0.1  # the page's address; any but loopback needs token
port: null  # default: 8420, or a free one
token: null  # the page's password
duration: null  # stop after this many seconds
fires: null  # score the alarms against this CSV of video,start,end
