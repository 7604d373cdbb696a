// A hidden tab's own timers may fire only once a minute. A worker's are left alone.
setInterval(() => postMessage(null), 250);
