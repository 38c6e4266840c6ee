showSummary(document.getElementById("summary"));
showMemory(document.getElementById("memory"));
showSchedule(document.getElementById("schedule"));
showParameters(document.getElementById("parameters"));
showModules(document.getElementById("modules"));
showGraph(document.getElementById("graph"));
