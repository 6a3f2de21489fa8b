// What the guests here and their plugin agree on. No kernel has a call with this number.
#pragma once

enum { ASK = 999 };     // gives its first argument plus one
enum { DAWDLE = 998 };  // the same, after a while in the plugin
enum { MARKED_CLOCK = 77, MARKED_COUNTER = 0x1234567890 };
