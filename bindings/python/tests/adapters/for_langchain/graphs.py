from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def asking(text):
    return {"messages": [{"role": "user", "content": text}]}


def tool_outputs(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def tool_graph(chat, tools):
    bound, graph = chat.bind_tools(tools), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": bound.invoke(state["messages"])})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile()
