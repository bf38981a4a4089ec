def tool_outputs(request):
    return [item["output"] for item in request["input"] if "output" in item]
