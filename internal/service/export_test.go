package service

var AppendFrame, JudgedInput = appendFrame, judgedInput
