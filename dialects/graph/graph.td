// All of the graph dialect's ops.
include "dialects/graph/graph_ops.td"
include "dialects/graph/control_ops.td"
include "dialects/graph/call_ops.td"
include "dialects/graph/scan_ops.td"
