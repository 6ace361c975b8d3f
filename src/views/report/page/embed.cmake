# Puts each file that page.html names as {{FILE}} in its place, and writes what comes before and after
# {{data}} to HEADER, as two arrays.
cmake_minimum_required(VERSION 3.20)

file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
string(REGEX MATCHALL "[a-z_]+\\.(css|js)}}" names "${page}")
foreach(name IN LISTS names)
    string(REPLACE "}}" "" name ${name})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} text)
    string(REPLACE "{{${name}}}" "${text}" page "${page}")
endforeach()

string(REGEX MATCH "^(.*){{data}}(.*)$" matched "${page}")
string(HEX "${CMAKE_MATCH_1}" before)
string(HEX "${CMAKE_MATCH_2}" after)
foreach(part before after)
    string(REGEX REPLACE ".." "0x\\0," bytes "${${part}}")
    string(APPEND arrays "static const unsigned char page_${part}_data[] = { ${bytes} };\n")
endforeach()
file(WRITE ${HEADER} "${arrays}")
